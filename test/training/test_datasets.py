"""Label folders, laid out as LabelImg, CVAT and Roboflow write them."""

import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from defect_perception.errors import InputError
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.formats.folder import Dataset, read_dataset
from defect_perception.training.data.formats.parts import divide
from defect_perception.training.data.formats.photo import LabelledPhoto

RUST, BOX = "锈蚀 é", [20, 10, 60, 40]  # On a photo of 100x50.
YOLO_BOX, YOLO_POLYGON = "1 0.4 0.5 0.4 0.6", "1 0.2 0.2 0.6 0.3 0.5 0.8"
NAMES = f"other\n{RUST}\n"


def voc(shape=None, size=(100, 50), name=RUST):
    shape = shape or "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>40</ymax></bndbox>"
    return (
        "<annotation>\n<filename>stale.jpg</filename><path>C:\\old\\stale.jpg</path>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"<object><name>{name}</name>{shape}</object>\n</annotation>"
    )


def coco(*files, size=(100, 50), **annotation):
    images = [
        {"id": index, "file_name": name, "width": size[0], "height": size[1]}
        for index, name in enumerate(files)
    ]
    only = {"id": 7, "image_id": 0, "category_id": 1, "bbox": [20, 10, 40, 30]} | annotation
    categories = [{"id": 0, "name": "the-project"}, {"id": 1, "name": RUST}]
    fields = {"categories": categories, "images": images, "annotations": [only]}
    return json.dumps(fields, indent=1)


def lay_out(folder, files):
    """None stands for a photo."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (100, 50)).save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


POLYGON = "<polygon><x1>20</x1><y1>10</y1><x2>60</x2><y2>15</y2><x3>50</x3><y3>40</y3></polygon>"
# In each, photo a shows the one object and is for training. Photo b is empty, and in this split.
LAYOUTS = {
    "LabelImg VOC beside": ("train", {"a.JPG": None, "a.xml": voc(), "b.png": None}),
    "LabelImg VOC apart, no size": (
        "train",
        {"pics/a.jpg": None, "pics/b.jpg": None, "xml/a.xml": voc(size=(0, 0))},
    ),
    "LabelImg YOLO from Windows": (
        "train",
        {
            "a.jpg": None,
            "b.jpg": None,
            "a.txt": f"\ufeff{YOLO_BOX}\r\n\r\n",
            "classes.txt": "\ufeff" + NAMES.replace("\n", "\r\n"),
            "._a.txt": b"\0\5\26\7",
        },
    ),
    "LabelImg in both formats": (
        "train",
        {"a.jpg": None, "b.jpg": None, "a.xml": voc(), "a.txt": YOLO_BOX, "classes.txt": NAMES},
    ),
    "CVAT COCO": (
        "val",
        {
            "images/Train/a.jpg": None,
            "images/Validation/b.jpg": None,
            "annotations/instances_Train.json": coco(
                "a.jpg", bbox=[25, 5, 30, 40], attributes={"rotation": 90.0}
            ),
            "annotations/instances_Validation.json": json.dumps(
                {"images": [{"id": 1, "file_name": "b.jpg"}], "annotations": [], "categories": []}
            ),
        },
    ),
    "COCO polygon, of a photo scaled since": (
        "train",
        {
            "images/default/a.jpg": None,
            "images/default/b.jpg": None,
            "annotations/instances_default.json": coco(
                "D:\\x\\a.jpg",
                "b.jpg",
                size=(200, 100),
                bbox=[],
                segmentation=[[40, 20, 120, 30, 100, 80]],
            ),
        },
    ),
    "CVAT VOC": (
        "val",
        {
            "JPEGImages/a.jpg": None,
            "JPEGImages/b.jpg": None,
            "SegmentationClass/a.png": None,
            "Annotations/a.xml": voc(),
            "ImageSets/Main/train.txt": "a\n",
            "ImageSets/Main/val.txt": "b\n",
            "ImageSets/Main/rust_val.txt": "a -1\nb -1\n",
            "labelmap.txt": "# label:color_rgb:parts:actions\n",
        },
    ),
    "CVAT YOLO 1.1": (
        "val",
        {
            "obj.names": NAMES,
            "obj.data": "classes = 2\n",
            "train.txt": "data/obj_train_data/a.jpg\n",
            "obj_train_data/a.jpg": None,
            "obj_train_data/a.txt": YOLO_BOX,
            "obj_Validation_data/b.jpg": None,
            "obj_Validation_data/b.txt": "",
        },
    ),
    "YOLO with lists": (
        "val",
        {
            "data.yaml": f"path: .\ntrain: one.txt\nval: two.txt\nnames:\n  0: no\n  1: {RUST}\n",
            "one.txt": "data/images/a.jpg\n",
            "two.txt": "./images/b.jpg\n",
            "images/a.jpg": None,
            "images/b.jpg": None,
            "labels/a.txt": YOLO_BOX + " 0.93",
        },
    ),
    "Roboflow YOLO": (
        "val",
        {
            "data.yaml": f"train: ../train/images\nval: ../valid/images\nnames: [other, {RUST}]\n",
            "README.roboflow.txt": "Exported.\n",
            "train/images/a_jpg.rf.1f.jpg": None,
            "train/labels/a_jpg.rf.1f.txt": YOLO_POLYGON,
            "valid/images/b_jpg.rf.2e.jpg": None,
            "valid/labels/b_jpg.rf.2e.txt": "",
        },
    ),
    "Roboflow VOC": (
        "test",
        {"train/a.jpg": None, "train/a.xml": voc(POLYGON), "test/b.jpg": None},
    ),
    "Roboflow COCO, unpacked in a folder": (
        "train",
        {"x/train/a.jpg": None, "x/train/b.jpg": None}
        | {"x/train/_annotations.coco.json": coco("a.jpg", "b.jpg")},
    ),
    "names as macOS spells them": (
        "train",
        {unicodedata.normalize("NFD", "aé.jpg"): None, "b.jpg": None}
        | {"all.json": coco("aé.jpg", "b.jpg")},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_tools_export_gives_the_same_box(tmp_path, name):
    split_of_b, files = LAYOUTS[name]
    dataset = read_dataset(lay_out(tmp_path / "val", files))  # The root's name tells no split.
    found = {p.path.name[0]: (split, p) for split, photos in dataset.splits.items() for p in photos}
    assert sum(map(len, dataset.splits.values())) == 2
    assert (found["a"][0], found["a"][1].labels) == ("train", (RUST,))
    assert found["a"][1].boxes[0] == pytest.approx(BOX, abs=1e-3)
    assert (found["b"][0], found["b"][1].labels) == (split_of_b, ())


def test_photos_of_one_name_keep_their_own_labels(tmp_path):
    files = {"classes.txt": NAMES}
    for index, folder in enumerate(("train", "val")):
        files |= {f"images/{folder}/1.jpg": None, f"labels/{folder}/1.txt": f"{index} .5 .5 .1 .1"}
    splits = read_dataset(lay_out(tmp_path, files)).splits
    assert [splits[name][0].labels for name in ("train", "val")] == [("other",), (RUST,)]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("tool_heeds_exif", [True, False])
def test_a_box_stays_on_its_object_in_a_turned_photo(tmp_path, orientation, tool_heeds_exif):
    pixels, exif = np.zeros((50, 100, 3), np.uint8), Image.Exif()
    pixels[10:40, 20:60], exif[274] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    rows, columns = np.nonzero(open_photo(tmp_path / "a.jpg").bgr(50, 100)[..., 0] > 128)
    upright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    corners = zip(("xmin", "ymin", "xmax", "ymax"), upright, strict=True)
    shape = f"<bndbox>{''.join(f'<{tag}>{x}</{tag}>' for tag, x in corners)}</bndbox>"
    lay_out(tmp_path, {"a.xml": voc(shape, (50, 100)) if tool_heeds_exif else voc()})
    assert read_dataset(tmp_path).split("train")[0].boxes[0] == pytest.approx(upright)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": f"{YOLO_BOX}\n1 0,4 0,5 0,4 0,6"}, r"a\.txt, line 2: .*decimal points"),
        ({"a.txt": "\n\n5 .4 .5 .4 .6"}, r"a\.txt, line 3: class 5 has no name"),
        ({"a.txt": "1 40 25 40 30"}, r"a\.txt, line 1: .*from 0 to 1"),
        ({"a.txt": "1 .4 .5 .4"}, r"a\.txt, line 1: it needs"),
        ({"a.txt": "1 .4 .5 0 .6"}, r"a\.txt, line 1: .*above 0"),
        ({"a.txt": "1 .4 nan .4 .6"}, r"a\.txt, line 1"),
        ({"a.txt": YOLO_BOX, "classes.txt": ""}, r"a\.txt: nothing names its classes"),
        ({"a.txt": YOLO_BOX, "classes.txt": "锈蚀".encode("gbk")}, r"classes\.txt: .*not UTF-8"),
        ({"labels/gone.txt": YOLO_BOX}, r"gone\.txt: its photo is not in"),
        ({"a.xml": voc()[:-5]}, r"a\.xml: .*line 5"),
        ({"a.xml": voc().replace("60", "x")}, r"a\.xml, line 4: .*'x'"),
        ({"a.xml": voc(name=" ")}, r"a\.xml, line 4: a class needs a name"),
        ({"a.xml": voc(name="a\tb")}, r"a\.xml, line 4: .* holds a control character"),
        ({"a.xml": voc(size=(100, 100))}, r"a\.xml: .*100x100, but the photo is 100x50"),
        ({"a.xml": voc(), "a.txt": "1 .1 .1 .1 .1"}, r"a\.xml labels a\.jpg differently"),
        ({"a.xml": voc(), "a.jpg": b"nothing"}, r"a\.jpg: .*not a JPEG"),
        ({"c.xml": "<annotations/>"}, "CVAT's own format"),
        ({"c.json": coco("a.jpg", category_id=9)}, r"c\.json, line 21, annotation 7: no category"),
        ({"c.json": coco("a.jpg", bbox=[500, 1, 5, 5])}, "annotation 7: the box is outside"),
        ({"c.json": coco("gone.jpg")}, r"c\.json, line 13: the photo gone\.jpg is not in"),
        ({"c.json": coco("a.jpg")[:-9]}, r"c\.json: .*line \d+"),
        ({"c.json": '{"images": []}'}, r"c\.json.*categories"),
        ({}, "1 photos and no labelled object"),
    ],
)
def test_a_broken_label_is_named_by_file_and_line(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_dataset(lay_out(tmp_path, {"a.jpg": None, "classes.txt": NAMES} | files))


def test_all_broken_labels_are_reported_at_once(tmp_path):
    files = {"a.jpg": None, "b.jpg": None, "classes.txt": NAMES, "a.txt": "x", "b.txt": "9 0 0 1 1"}
    with pytest.raises(InputError, match=r"(?s)a\.txt, line 1.*b\.txt, line 1"):
        read_dataset(lay_out(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", YOLO_POLYGON), ("a.xml", voc()), ("a.json", coco("a.jpg"))]
)
@given(place=st.floats(0, 1), cut=st.integers(0, 6), insert=st.text('0-.e"<>[]{},: \n', max_size=3))
def test_a_damaged_file_gives_sound_boxes_or_a_message(
    tmp_path_factory, name, text, place, cut, insert
):
    at = int(place * len(text))
    files = {"a.jpg": None, "classes.txt": NAMES, name: text[:at] + insert + text[at + cut :]}
    try:
        (photo,) = read_dataset(lay_out(tmp_path_factory.mktemp("set"), files)).split("train")
    except InputError:
        return
    assert (photo.boxes >= 0).all() and (photo.boxes[:, 2:] <= (100, 50)).all()


@pytest.mark.parametrize(
    ("folder", "split", "photos", "labels"),
    [
        ("insulators", "val", 58, ["broken", "insulator", "pollution-flashover"]),
        ("towers", "val", 32, ["insulator"]),
        ("pasted-defects", "train", 62, ["defect", "insulator"]),
        ("foreign-objects", "val", 81, ["balloon", "kite", "nest"]),
        ("helmets", "val", 78, ["hard_hat", "no_hard_hat", "no_head_wear", "person"]),
    ],
)
def test_each_real_set_is_read(data, folder, split, photos, labels):
    dataset = read_dataset(data / folder)
    assert (len(dataset.split(split)), dataset.names, dataset.notes) == (photos, labels, [])


def test_ordinary_folder_names_are_no_splits(tmp_path):
    files = {"classes.txt": NAMES}
    for folder in ("Val-d-Or", "test flight 3", "1/2", "2/1"):
        files |= {f"{folder}/a.jpg": None, f"{folder}/a.txt": YOLO_BOX}
    assert [len(photos) for photos in read_dataset(lay_out(tmp_path, files)).splits.values()] == [4]
    (tmp_path / "1/2/a.jpg").rename(tmp_path / "1/2/b.jpg")
    with pytest.raises(InputError, match=r"1/2/a\.txt: its photo is not"):
        read_dataset(tmp_path)


def test_a_made_split_can_score_every_label(tmp_path):
    photos = [
        LabelledPhoto(tmp_path / f"{i:02}.jpg", np.ones((1, 4)), (label,), (9, 9))
        for i, label in enumerate(["rust"] * 12 + ["clamp"] * 18 + ["tie"] * 20)
    ]
    for part in divide(Dataset(tmp_path, [], {"train": photos}, [])):
        assert {photo.labels[0] for photo in part} == {"rust", "clamp", "tie"}


def test_a_made_split_keeps_copies_together_and_a_rare_label_in_training(tmp_path):
    photos = [
        LabelledPhoto(tmp_path / f"{i // 3:02}.rf.{i}.jpg", np.ones((1, 4)), (label,), (9, 9))
        for i, label in enumerate(["common"] * 6 + ["rare"] + ["common"] * 83)
    ]
    trained, held_out, val = divide(Dataset(tmp_path, [], {"train": photos}, []))
    assert val == held_out and 12 <= len(val) <= 24 and len(trained) + len(val) == 90
    assert not {p.path.name[:2] for p in trained} & {p.path.name[:2] for p in val}
    assert photos[6] in trained


def test_photos_in_a_val_folder_are_not_trained_on_though_one_file_labels_all(tmp_path):
    photos = dict.fromkeys(("train/a.jpg", "val/b.jpg"))
    dataset = read_dataset(lay_out(tmp_path, photos | {"all.json": coco(*photos)}))
    assert [photo.path.name for photo in dataset.scored] == ["b.jpg"]
    assert len(dataset.split("train")) == 1


def test_thumbnails_are_not_taken_for_photos_without_objects(tmp_path):
    files = {"a.jpg": None, "a.txt": YOLO_BOX, "classes.txt": NAMES, "@eaDir/a.jpg/S.jpg": None}
    assert len(read_dataset(lay_out(tmp_path, files)).split("train")) == 1
