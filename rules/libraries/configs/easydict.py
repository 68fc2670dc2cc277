"""`easydict`."""

from tapecheck import mapping_base


class EasyDict(mapping_base("nesting")):
    def __init__(self, d=None, **keywords):
        self.update(d, **keywords)
