"""`munch`."""

from tapecheck import mapping_base, nested, plain_data


class Munch(mapping_base("plain")):
    @classmethod
    def fromDict(cls, d):
        return munchify(d, cls)

    def toDict(self):
        return plain_data(self)

    def copy(self):
        return munchify(self, type(self))


def munchify(x, factory=Munch):
    return nested(factory(), plain_data(x))


def unmunchify(x):
    return plain_data(x)
