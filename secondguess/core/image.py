"""A picture that a player is shown."""

import base64
import io
import os
import re
from typing import Self

from pydantic import Field

from secondguess.core.errors import InputError
from secondguess.core.files import MEGABYTE, fault, read_bytes
from secondguess.core.values import Frozen

MOST_BYTES = 3_750_000
"""Anthropic's limit of 5 MB counts the base64, which is a third longer."""
LONGEST_SIDE = 8000

INLINE_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{120,}")
"""The data of an image within the text of a message."""

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class Image(Frozen):
    """A PNG, JPEG, GIF or WebP picture, with its `data` in base64. Make one with `load` or `of`."""

    media_type: str
    data: str = Field(repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The picture in a file. Its kind is read from its content, and not from its name."""
        source = os.fspath(path)
        data = read_bytes(source, limit=MOST_BYTES, what="picture")
        try:
            return cls.of(data)
        except InputError as error:
            raise fault(source, None, str(error)) from None

    @classmethod
    def of(cls, data: bytes) -> Self:
        """The picture that these bytes encode. Raises `InputError` for one that a provider would refuse."""
        from PIL import Image as pillow

        if not isinstance(data, bytes):
            raise InputError(f"Image.of takes bytes, not {type(data).__name__}. For a file, use Image.load.")
        if len(data) > MOST_BYTES:
            raise InputError(f"The picture is larger than the limit of {MOST_BYTES / MEGABYTE:g} MB.")
        try:
            picture = pillow.open(io.BytesIO(data), formats=_FORMATS)
            if fits := max(picture.size) <= LONGEST_SIDE:
                picture.load()
        except pillow.DecompressionBombError:
            fits = False
        except (OSError, SyntaxError, ValueError):
            raise InputError("This is not a whole PNG, JPEG, GIF or WebP picture.") from None
        if not fits:
            raise InputError(f"A side of the picture is longer than the limit of {LONGEST_SIDE} pixels.")
        # Cameras write MPO, which is a JPEG with further pictures after it.
        kind = str(picture.format).lower().replace("mpo", "jpeg")
        return cls(media_type=f"image/{kind}", data=base64.b64encode(data).decode())

    @property
    def url(self) -> str:
        """The picture as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.data}"
