"""`contextlib`."""

from tapecheck import is_seen


class nullcontext:
    def __init__(self, result=None, *args, **kwargs):
        self._result = result

    def __enter__(self):
        return self._result

    def __exit__(self, *details):
        pass


class redirect_stdout(nullcontext):
    pass


class redirect_stderr(nullcontext):
    pass


class closing(nullcontext):
    def __exit__(self, *details):
        self._result.close()


class AbstractContextManager:
    def __enter__(self):
        return self


class ContextDecorator:
    def __call__(self, function):
        def decorated(*args, **kwargs):
            with self:
                return function(*args, **kwargs)

        return decorated


class _Managed:
    def __init__(self, start):
        self._start = start

    def __enter__(self):
        self._generator = self._start()
        return next(self._generator, None)

    def __exit__(self, kind, *details):
        if kind is None:
            next(self._generator, None)
            return False
        try:
            self._generator.throw(kind)
        except StopIteration:
            return True
        except BaseException:
            return False

    def __call__(self, function):
        def decorated(*args, **kwargs):
            with _Managed(self._start):
                return function(*args, **kwargs)

        return decorated


def contextmanager(function):
    def manager(*args, **kwargs):
        return _Managed(lambda: function(*args, **kwargs))

    return manager


class ExitStack:
    def __init__(self):
        self._exits = []

    def __enter__(self):
        return self

    def enter_context(self, manager):
        result = manager.__enter__()
        self._exits.append(manager.__exit__)
        return result

    def callback(self, function, /, *args, **kwargs):
        def leave(*details):
            function(*args, **kwargs)

        self._exits.append(leave)
        return function

    def pop_all(self):
        other = ExitStack()
        other._exits, self._exits = self._exits, []
        return other

    def __exit__(self, *details):
        is_handled = False
        while self._exits:
            result = self._exits.pop()(*details)
            if is_seen(result) and result is True:
                is_handled, details = True, (None, None, None)
        return is_handled

    def close(self):
        self.__exit__(None, None, None)
