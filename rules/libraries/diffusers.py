"""The bases of Diffusers' models. The architectures are read as installed."""

from tapecheck.frameworks import Output
from torch.nn import Module

from tapecheck import arguments, number, unknown


class _Configuration(dict):
    def __getattr__(self, name):
        return self[name] if name in list(self) else number()


class ConfigMixin(unknown()):
    def register_to_config(self, **settings):
        if "config" not in list(vars(self)):
            self.config = _Configuration()
        self.config.update(settings)


def register_to_config(initialize):
    def initialize_and_register(self, *args, **kwargs):
        self.register_to_config(**arguments(initialize, *args, **kwargs))
        initialize(self, *args, **kwargs)

    return initialize_and_register


# The unknown base answers for whatever is left out.
class ModelMixin(unknown(), Module):
    @property
    def device(self):
        return number()

    dtype = device

    def save_pretrained(self, *args, **kwargs):
        pass


class BaseOutput(Output): ...


USE_PEFT_BACKEND = False


def is_torch_npu_available():
    return False


is_torch_xla_available = is_torch_npu_available
