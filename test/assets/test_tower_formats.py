"""A list of towers gives the same places in each format and coordinate system."""

import json
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import shapely
from pyproj import CRS, Transformer

from defect_perception.assets.tower_list import read_towers
from defect_perception.errors import InputError

TOWERS = {"12": (6.8712, 51.0027), "Süd 2": (6.8663, 51.0010)}


def in_system(code):
    convert = Transformer.from_crs(4326, code, always_xy=True).transform
    return {name: convert(*place) for name, place in TOWERS.items()}


def check(path, about=None):
    towers = read_towers(path)
    assert [tower.name for tower in towers] == list(TOWERS)
    places = [(tower.longitude, tower.latitude) for tower in towers]
    assert np.allclose(places, list(TOWERS.values()), rtol=0, atol=1e-6)
    assert about is None or towers[0].about == about


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def rows(form, code=4326):
    return "".join(form.format(name=name, x=x, y=y) for name, (x, y) in in_system(code).items())


def write_layer(path, code, outline=0.0):
    shapes = shapely.points(list(in_system(code).values()))
    shapes = shapely.buffer(shapes, outline) if outline else shapes
    columns = [np.array(list(TOWERS), object), np.array([380.0, np.nan])]
    kind = "Polygon" if outline else "Point"
    names = ["name", "voltage"]
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(
        str(path),
        wkb,
        columns,
        names,
        crs=f"EPSG:{code}",
        geometry_type=kind,
    )
    return path


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson"])
@pytest.mark.parametrize(("code", "outline"), [(4326, 0), (4314, 0), (31467, 0), (25832, 4.0)])
def test_a_layer_is_read_in_its_own_system(tmp_path, suffix, code, outline):
    check(write_layer(tmp_path / f"a{suffix}", code, outline), {"voltage": "380"})


def test_a_zipped_shapefile_and_gpx_are_read(tmp_path):
    write_layer(tmp_path / "a.shp", 25832)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, f"export/{part.name}")
    check(tmp_path / "all.zip")
    points = rows('<wpt lat="{y}" lon="{x}"><name>{name}</name></wpt>')
    check(write(tmp_path / "b.gpx", f'<gpx version="1.1">{points}</gpx>'), {})


def test_a_kmz_may_have_outlines_lines_and_a_whole_site(tmp_path):
    def mark(name, x, y, size):
        corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        ring = " ".join(f"{x + size * i},{y + size * j},0" for i, j in corners)
        return (
            f"<Placemark><name>{name}</name><Polygon><outerBoundaryIs><LinearRing><coordinates>"
            f"{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
        )

    marks = [mark(name, *place, 5e-5) for name, place in TOWERS.items()]
    line = "<Placemark><LineString><coordinates>6,51 7,51</coordinates></LineString></Placemark>"
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", f"<kml>{''.join(marks)}{line}{mark('site', 7, 51, 0.01)}</kml>")
    check(tmp_path / "a.kmz")


def test_a_workbook_is_read_past_its_title_and_its_other_sheets(tmp_path):
    def sheet(lines):
        def cell(x):
            return (
                f'<c t="inlineStr"><is><t>{x}</t></is></c>'
                if type(x) is str
                else f"<c><v>{x}</v></c>"
            )

        body = "".join(f"<row>{''.join(map(cell, line))}</row>" for line in lines)
        return f"<worksheet><sheetData>{body}</sheetData></worksheet>"

    towers = [[12 if n == "12" else n, x, y, 380] for n, (x, y) in in_system(25832).items()]
    sheets = [[["Notes"]], [["Line 4, EPSG:25832"], ["Mast", "Easting", "Northing", "kV"], *towers]]
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        listed = "".join(f'<sheet name="S{i}" sheetId="{i + 1}" r:id="r{i}"/>' for i in (0, 1))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        links = (
            f'<Relationship Id="r{i}" Type="{kind}/worksheet" Target="worksheets/{i}.xml"/>'
            for i in (0, 1)
        )
        book.writestr(
            "xl/_rels/workbook.xml.rels", f"<Relationships>{''.join(links)}</Relationships>"
        )
        link = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        for index, lines in enumerate(sheets):
            book.writestr(f"xl/worksheets/{index}.xml", sheet(lines))
    check(tmp_path / "a.xlsx", {"kV": "380"})


@pytest.mark.parametrize(
    "text",
    [
        "name,X (EPSG:25832),Y\n" + rows("{name},{x},{y}\n", 25832),
        "WGS 84 / UTM zone 32N\nname,easting_m,northing_m\n" + rows("{name},{x},{y}\n", 32632),
        "name;Rechtswert;Hochwert;EPSG\n" + rows("{name};{x};{y};31467\n", 31467).replace(".", ","),
        "name,zone,easting,northing\n" + rows("{name},32U,{x},{y}\n", 32632),
        "name,lat (ED50),lon (ED50)\n" + rows("{name},{y},{x}\n", 4230),
        "name,lat,lon,easting,northing,crs\n" + rows("{name},{y},{x},1,2,EPSG:31467\n"),
        "name,lat,lon,datum\n" + rows("{name},{y},{x},01.02.2027\n"),
        "name,lat,lon,crs\n" + rows("{name},{y},{x},WGS 84\n"),
        "WKT,name\n" + rows('"POINT ({x} {y})",{name}\n'),
        "name|geom\n" + rows("{name}|SRID=25832;POINT Z ({x} {y} 9)\n", 25832),
        "structure,id,lat,lon\n" + rows("lattice,{name},{y},{x}\n"),
    ],
    ids=range(11),
)
def test_a_table_may_state_its_system_in_several_ways(tmp_path, text):
    check(write(tmp_path / "a.csv", text))


def test_a_table_takes_its_system_from_a_prj_file(tmp_path):
    path = write(tmp_path / "a.csv", "X,Y,name,\n" + rows("{x},{y},{name}\n", 25832))
    with pytest.raises(InputError, match=r"state it in a \.prj file"):
        read_towers(path)
    write(tmp_path / "a.prj", CRS(25832).to_wkt("WKT1_ESRI"))
    check(path)


@pytest.mark.parametrize(
    "text",
    [
        "name,lat,N/S,lon,E/W\nA,33.5,S,70.5,W",
        "name,LatitudeRef,LongitudeRef,Latitude,Longitude\nA,South,West,33.5,70.5",
        "name,lat,,lon,\nA,33°30',s,70°30',w",
        "name,lat,lat_hem,lon,lon_hem\nA,-33.5,S,-70.5,W",
    ],
)
def test_hemispheres_in_their_own_columns_count(tmp_path, text):
    assert read_towers(write(tmp_path / "a.csv", text))[0][1:3] == (-33.5, -70.5)


def test_windows_1252_is_read_where_no_name_depends_on_it(tmp_path):
    (tmp_path / "a.csv").write_bytes("Mast;Breitengrad;Längengrad\n7;51,5;6,5".encode("cp1252"))
    assert read_towers(tmp_path / "a.csv")[0][:3] == ("7", 51.5, 6.5)


@pytest.mark.parametrize("is_raw", [False, True])
def test_openstreetmaps_towers_are_named_by_ref_or_id(tmp_path, is_raw):
    tower = {"power": "tower", "structure": "lattice"}
    tags = [tower, tower | {"ref": "5"}, tower | {"ref": "1"}, tower | {"ref": "1"}]
    tags += [{"power": "transformer"}, {}]
    nodes = [
        {"type": "node", "id": i, "lat": 51 + i, "lon": 7, "tags": x} for i, x in enumerate(tags)
    ]
    features = [
        {
            "properties": {"@id": f"node/{node['id']}", **node["tags"]},
            "geometry": {"type": "Point", "coordinates": [7, node["lat"]]},
        }
        for node in nodes
    ]
    whole = {"elements": [*nodes, {"type": "way", "id": 9}]} if is_raw else {"features": features}
    names = [each.name for each in read_towers(write(tmp_path / "a.json", json.dumps(whole)))]
    assert names == ["node/0", "5", "1 (node/2)", "1 (node/3)"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "name,X (EPSG:31467),Y\n" + rows("{name},{y},{x}\n", 31467), "swapped"),
        ("a.csv", "name,x,y,epsg\nA,1,2,999999", "is not known"),
        ("a.csv", "name,zone,easting,northing\nA,56S,300000,6000000", "give its EPSG code"),
        ("a.csv", "name,lat,N/S,lon,E/W\nA,-33.5,N,70.5,W", "not a latitude"),
        ("a.csv", "name,wkt\nA,POINT (", "not WKT"),
        *(
            (f"a.{x}", "name,lat,lon", "not what its name says")
            for x in ("gpkg", "shp", "kmz", "xlsx")
        ),
        ("a.gpx", "<gpx><wpt", "cannot read|no towers"),
    ],
    ids=range(10),
)
def test_a_list_that_cannot_be_read_says_why(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_towers(write(tmp_path / name, text))


@pytest.mark.parametrize("suffix", ["kmz", "xlsx", "zip"])
def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, suffix):
    with zipfile.ZipFile(tmp_path / f"a.{suffix}", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z:
        z.writestr("doc.kml", bytes(121_000_000))
    with pytest.raises(InputError, match=r"unpacks to 121\.0 MB"):
        read_towers(tmp_path / f"a.{suffix}")
