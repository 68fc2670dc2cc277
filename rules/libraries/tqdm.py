"""tqdm: a progress bar is its iterable."""

from tapecheck import unknown


class tqdm:
    def __init__(self, iterable=None, *args, **settings):
        self.iterable = iterable

    @staticmethod
    def write(*args, **kwargs):
        pass

    def __getattr__(self, name):
        return _ignore

    def __iter__(self):
        return iter(self.iterable)

    def __len__(self):
        return len(self.iterable)

    def __enter__(self):
        return self


def _ignore(*args, **kwargs):
    return unknown()


def trange(*args, **settings):
    return tqdm(range(*args))


tqdm_notebook = tqdm
