"""How torchvision's builders choose pretrained weights. The architectures are read as installed."""

from tapecheck import is_seen, number, unknown


class _Weights:
    def __init__(self):
        self.meta = number()

    def get_state_dict(self, *args, **kwargs):
        return unknown()


def Weights(*args, **kwargs):
    return _Weights()


class WeightsEnum:
    @classmethod
    def verify(cls, obj):
        return None if is_seen(obj) and not obj else _Weights()


def handle_legacy_interface(**renamed):
    def decorate(builder):
        def build(*args, **kwargs):
            if args:
                kwargs["weights"] = args[0]
            for name, (old_name, _) in renamed.items():
                if old_name in list(kwargs):
                    kwargs[name] = kwargs.pop(old_name)
            return builder(**kwargs)

        return build

    return decorate


def register_model(name=None):
    return lambda builder: builder
