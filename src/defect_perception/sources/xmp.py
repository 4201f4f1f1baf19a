"""The tags in a JPEG's XMP. Cameras write XML that no strict parser takes, so this only scans."""

import re

from PIL import Image

_NAME = r"[\w-]{1,40}:\w{1,60}"
_TOKEN = re.compile(
    rf"<(?P<slash>/?)(?P<element>{_NAME})|\s(?P<key>{_NAME})\s*=\s*[\"'](?P<value>[^\"'<]*)"
    r"|(?P<empty>/>)|>(?P<text>[^<]*)"
)
_DEEPEST = 3


def xmp_tags(image: Image.Image) -> dict[str, str]:
    """By names in lower case, such as drone-dji:rtkflag, or maker:structure/maker:field.

    A camera writes a tag as an attribute, and an editor that saves the file again may make it an
    element, or the other way round.
    """
    packets = (x for _, x in getattr(image, "applist", ()) if x.startswith(b"http://ns.adobe.com/"))
    tags: dict[str, str] = {}
    inside: list[str] = []
    is_own = False  # The last element that opened is a tag, and not a part of RDF's frame.
    for token in _TOKEN.finditer(b"".join(packets).decode(errors="replace")):
        if name := token["element"]:
            is_own = not name.startswith(("rdf:", "x:"))
            if is_own:
                inside = inside[:-1] if token["slash"] else [*inside[-_DEEPEST:], name.lower()]
        elif token["empty"]:
            inside = inside[:-1] if is_own else inside
        elif token["key"]:
            tags.setdefault("/".join([*inside, token["key"].lower()]), token["value"].strip())
        elif inside and token["text"].strip():
            tags.setdefault("/".join(inside), token["text"].strip())
    return tags
