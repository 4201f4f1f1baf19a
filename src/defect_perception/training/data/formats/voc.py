"""Pascal VOC: an XML file for each photo."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from defect_perception.errors import InputError
from defect_perception.files import MOST_LABEL_MB, read_bytes
from defect_perception.training.data.formats.entries import (
    Entry,
    Problems,
    Shape,
    box_around,
    read_lines,
    turned,
)
from defect_perception.training.data.formats.tree import Tree

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(tree: Tree, problems: Problems) -> list[Entry]:
    splits = _listed_splits(tree, problems)
    entries = []
    for path in tree.with_suffix(".xml"):
        with problems.at(path):
            root = _parse(path)
            if root.tag == "annotations":
                raise InputError("this is CVAT's own format; export as COCO, Pascal VOC or YOLO")
            if root.tag == "annotation":
                entries.append(entry := _entry(path, root, tree, problems))
                entry.split = splits.pop(entry.photo, None) or tree.split_of(path.parent)
    return entries + [Entry(photo, str(photo), [], split) for photo, split in splits.items()]


def _listed_splits(tree: Tree, problems: Problems) -> dict[Path, str]:
    splits: dict[Path, str] = {}
    for path in tree.with_suffix(".txt"):
        # Files such as dog_train.txt rate the photos for one class, and are no splits.
        is_list = path.parent.match("ImageSets/Main") and path.stem.isalpha()
        if is_list and (split := tree.split_of(path)):
            with problems.at(path):
                photos = (tree.photo(name, path) for name in read_lines(path))
                splits |= {photo: split for photo in photos if photo}
    return splits


def _entry(path: Path, root: Element, tree: Tree, problems: Problems) -> Entry:
    # Its own name comes first: the one inside goes stale when photos are renamed.
    photo = tree.photo(path.stem, path) or tree.photo(root.findtext("filename", "").strip(), path)
    if photo is None:
        raise InputError(f"its photo is not in {tree.root}")
    width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    entry = Entry(photo, str(path), size=(width, height))
    for element in root.findall("object"):
        with problems.at(where := f"{path}, line {element.get('line')}"):
            entry.shapes.append(Shape(element.findtext("name", ""), _box(element), where))
    return entry


def _box(element: Element) -> list[float]:
    if element.find("bndbox") is None and (polygon := element.find("polygon")) is not None:
        return box_around([float(e.text or "") for e in polygon.iter() if e.tag[0] in "xy"])
    if missing := [corner for corner in _CORNERS if not element.findtext(f"bndbox/{corner}")]:
        raise InputError(f"its bndbox lacks {', '.join(missing)}")
    degrees = element.findtext("attributes/attribute[name='rotation']/value") or 0
    return turned([float(element.findtext(f"bndbox/{c}", "")) for c in _CORNERS], float(degrees))


def _parse(path: Path) -> Element:
    """As ElementTree.parse, but each element knows its line."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(read_bytes(path, MOST_LABEL_MB), True)
    except (expat.ExpatError, LookupError) as error:
        raise InputError(f"it is not well-formed XML in UTF-8: {error}") from error
    return builder.close()
