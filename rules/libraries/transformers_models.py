"""What the architectures of Transformers stand on. They themselves are read as installed."""

import torch
from tapecheck.frameworks import Output
from torch import nn

from tapecheck import hand_over, is_own, is_seen, network, number, unknown

_EMBEDDINGS = ("embed_tokens", "word_embeddings", "wte")


def _ignore(*args, **kwargs):
    pass


def _mere_data(*args, **kwargs):
    return number()


def _is_on(setting):
    return not is_seen(setting) or bool(setting)


class ModelOutput(Output): ...


class PreTrainedConfig:
    attribute_map = {}  # noqa: RUF012
    return_dict = use_return_dict = True
    output_hidden_states = output_attentions = is_encoder_decoder = tie_word_embeddings = False
    is_decoder = add_cross_attention = False
    problem_type = dtype = pad_token_id = None
    chunk_size_feed_forward = 0
    num_labels = 2
    _attn_implementation = "sdpa"
    name_or_path = _name_or_path = id2label = label2id = number()

    def __init__(self, **settings):
        PreTrainedConfig.__post_init__(self, **settings)
        if type(self).__init__ is PreTrainedConfig.__init__:
            self.__post_init__()

    def __post_init__(self, **settings):
        vars(self).update(settings)
        if "id2label" in list(settings):
            self.num_labels = number()
        if hasattr(type(self), "rope_parameters") and self.rope_parameters is None:
            self.rope_parameters = {"rope_type": "default", "rope_theta": number()}

    def __getattr__(self, name):
        if name not in self.attribute_map:
            raise AttributeError(name)
        return getattr(self, self.attribute_map[name])

    @classmethod
    def from_pretrained(cls, *args, **kwargs):
        return unknown()

    def get_text_config(self, *args, **kwargs):
        return self

    def update(self, settings):
        vars(self).update(settings)

    from_dict = from_json_file = from_pretrained
    register_for_auto_class = classmethod(_ignore)
    save_pretrained = to_json_file = _ignore
    to_dict = to_json_string = _mere_data


PretrainedConfig = PreTrainedConfig


class BackboneConfigMixin:
    set_output_features_output_indices = _ignore


class GenerationMixin:
    generate = _mere_data


# The unknown base answers for whatever is left out.
class PreTrainedModel(unknown(), nn.Module):
    base_model_prefix = ""
    main_input_name = "input_ids"

    def __init__(self, config, *args, **kwargs):
        if not is_seen(config) and not is_own(type(self)):
            raise LookupError("its architecture is not known")
        self.config = config

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path=None, *args, config=None, **kwargs):
        if not is_own(cls):
            return network("transformers.AutoModel.from_pretrained")
        return cls(config if is_seen(config) and config else unknown(), *args, **kwargs).eval()

    @classmethod
    def _from_config(cls, config, **kwargs):
        return cls(config)

    @property
    def device(self):
        return number()

    dtype = device

    @property
    def base_model(self):
        return dict(self.named_children()).get(self.base_model_prefix, self)

    def get_input_embeddings(self):
        for name, module in self.named_modules():
            if is_seen(name) and name.rpartition(".")[2] in _EMBEDDINGS:
                return module
        return hand_over(self)

    def enable_input_require_grads(self):
        self.get_input_embeddings().register_forward_hook(_require_gradients)

    def gradient_checkpointing_enable(self, *args, **kwargs):
        if self.main_input_name == "input_ids":
            self.enable_input_require_grads()

    activation_checkpointing_enable = gradient_checkpointing_enable

    def loss_function(self, *args, **kwargs):
        given = [each for each in (*args, *kwargs.values()) if _is_a_tensor(each)]
        terms = [each.float().log_softmax(-1).mean() for each in given if each.requires_grad]
        return sum(terms) if terms else sum([each.float().mean() for each in given])

    post_init = init_weights = tie_weights = _init_weights = _ignore
    save_pretrained = push_to_hub = warn_if_padding_and_no_attention_mask = _ignore
    register_for_auto_class = classmethod(_ignore)
    num_parameters = get_extended_attention_mask = invert_attention_mask = _mere_data


def _is_a_tensor(value):
    return isinstance(value, torch.Tensor) if is_seen(value) else False


def _require_gradients(module, inputs, output):
    output.requires_grad_(True)


class GradientCheckpointingLayer(nn.Module):
    gradient_checkpointing = False


class _Attention:
    def get_interface(self, name, default):
        return self[name]

    def __getitem__(self, name):
        return _attend


def _attend(module, query, key, value, *args, **kwargs):
    attended = nn.functional.scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).contiguous(), None


ALL_ATTENTION_FUNCTIONS = _Attention()


def slice_logits_to_keep(hidden_states, logits_to_keep):
    return hidden_states[:, number() :, :]


def can_return_tuple(forward):
    def forward_or_tuple(self, *args, return_dict=None, **kwargs):
        output = forward(self, *args, **kwargs)
        return output.to_tuple() if is_seen(return_dict) and return_dict is False else output

    return forward_or_tuple


def capture_outputs(forward=None, **settings):
    """What it records with hooks is not followed."""
    if forward is None:
        return capture_outputs

    def forward_and_capture(self, *args, **kwargs):
        output = forward(self, *args, **kwargs)
        for name in ("hidden_states", "attentions"):
            if _is_on(kwargs.get("output_" + name) or getattr(self.config, "output_" + name)):
                output[name] = hand_over()
        return output

    return can_return_tuple(forward_and_capture)


check_model_inputs = capture_outputs


def is_torchdynamo_compiling():
    return False


is_tracing = is_torchdynamo_exporting = is_torchdynamo_compiling
