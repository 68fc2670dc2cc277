"""`torch.distributions`.

Each formula saves, aliases and caches what PyTorch's does. Constants that only change the numbers
are left out.
"""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from tapecheck import drawn_from, is_seen, number, unknown


def _is_given(value):
    return not is_seen(value) or value is not None


def _tensor(value):
    is_number = is_seen(value) and isinstance(value, (int, float))
    return torch.tensor(value) if is_number else value


def _broadcast(tensor, other):
    """PyTorch keeps the tensor itself unless it has to grow."""
    for shape in (tensor.shape, other.shape):
        if not is_seen(shape) or not all(is_seen(size) for size in shape):
            return tensor
    return tensor.expand_as(other) if tensor.numel() < other.numel() else tensor


def _drawn(one, sample_shape):
    """Samples, given one."""
    if is_seen(sample_shape) and is_seen(len(sample_shape)) and len(sample_shape) == 0:
        return one
    return one.expand(number()).clone()


def _sum_last(tensor, count):
    if not is_seen(count):
        return tensor.sum(count)
    for _ in range(count):
        tensor = tensor.sum(-1)
    return tensor


class Distribution:
    def __init__(self, *args, **kwargs):
        pass

    def __getattr__(self, name):
        return unknown()

    def sample(self, sample_shape=()):
        with torch.no_grad():
            return self.rsample(sample_shape)

    def _tapecheck_parameters(self):
        return []

    def _tapecheck_divergence(self, other):
        return unknown()(*self._tapecheck_parameters(), *other._tapecheck_parameters())


class Normal(Distribution):
    has_rsample = True

    def __init__(self, loc, scale, validate_args=None):
        loc, scale = _tensor(loc), _tensor(scale)
        self.loc, self.scale = _broadcast(loc, scale), _broadcast(scale, loc)

    @property
    def mean(self):
        return self.loc

    @property
    def mode(self):
        return self.loc

    @property
    def stddev(self):
        return self.scale

    @property
    def variance(self):
        return self.scale.pow(2)

    def sample(self, sample_shape=()):
        with torch.no_grad():
            sample = _drawn(self.loc + self.scale, sample_shape)
        return drawn_from(sample, (self.loc, self.scale), True)

    def rsample(self, sample_shape=()):
        return self.loc + _drawn(torch.randn_like(self.loc), sample_shape) * self.scale

    def log_prob(self, value):
        return (value - self.loc) ** 2 / self.scale**2 - self.scale.log()

    def cdf(self, value):
        return torch.erf((value - self.loc) * self.scale.reciprocal()) * 0.5

    def entropy(self):
        return self.scale.log() + 1

    def _tapecheck_parameters(self):
        return [self.loc, self.scale]

    def _tapecheck_divergence(self, other):
        if not isinstance(other, Normal):
            return super()._tapecheck_divergence(other)
        ratio = (self.scale / other.scale).pow(2)
        return (ratio + ((self.loc - other.loc) / other.scale).pow(2) - ratio.log()) * 0.5


class _Discrete(Distribution):
    """Is given `probs` or `logits`, and keeps the other, with its graph, from its first use on."""

    has_rsample = False

    def __getattr__(self, name):
        if name not in ("probs", "logits"):
            return unknown()
        if "_param" not in list(vars(self)):  # a subclass has put off calling `__init__`
            return unknown()
        with torch.enable_grad():
            setattr(self, name, self._as_probs() if name == "probs" else self._as_logits())
        return getattr(self, name)

    def _tapecheck_parameters(self):
        return [self._param]


class Bernoulli(_Discrete):
    def __init__(self, probs=None, logits=None, validate_args=None):
        if _is_given(probs):
            self._param = self.probs = _tensor(probs)
        else:
            self._param = self.logits = _tensor(logits)

    def _as_probs(self):
        return torch.sigmoid(self.logits)

    def _as_logits(self):
        return self.probs.clamp(min=0.0, max=1.0).log() + 0

    @property
    def mean(self):
        return self.probs

    def sample(self, sample_shape=()):
        with torch.no_grad():
            return _drawn(torch.bernoulli(self.probs), sample_shape)

    def log_prob(self, value):
        logits = _broadcast(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self):
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _tapecheck_divergence(self, other):
        if not isinstance(other, Bernoulli):
            return super()._tapecheck_divergence(other)
        return self.probs * (softplus(other.logits) - softplus(self.logits)) + 0


class Categorical(_Discrete):
    def __init__(self, probs=None, logits=None, validate_args=None):
        if _is_given(probs):
            self._param = self.probs = probs / probs.sum(-1, keepdim=True)
        else:
            self._param = self.logits = logits - logits.logsumexp(dim=-1, keepdim=True)

    def _as_probs(self):
        return self.logits.softmax(dim=-1)

    def _as_logits(self):
        return self.probs.clamp(min=0.0, max=1.0).log()

    @property
    def mode(self):
        return self.probs.argmax(dim=-1)

    def sample(self, sample_shape=()):
        return _drawn(self.probs.argmax(dim=-1), sample_shape)

    def log_prob(self, value):
        return self.logits.gather(-1, value.long().unsqueeze(-1)).squeeze(-1)

    def entropy(self):
        return -(self.logits.clamp(min=0.0) * self.probs).sum(-1)

    def _tapecheck_divergence(self, other):
        if not isinstance(other, Categorical):
            return super()._tapecheck_divergence(other)
        return (self.probs * (self.logits - other.logits)).sum(-1)


class Independent(Distribution):
    def __init__(self, base_distribution, reinterpreted_batch_ndims, validate_args=None):
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def __getattr__(self, name):
        is_shared = name in ("has_rsample", "mean", "mode", "variance")
        return getattr(self.base_dist, name) if is_shared else unknown()

    def sample(self, sample_shape=()):
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape=()):
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value):
        return _sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self):
        return _sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def _tapecheck_parameters(self):
        return _parameters_in(self.base_dist)

    def _tapecheck_divergence(self, other):
        if not isinstance(other, Independent):
            return super()._tapecheck_divergence(other)
        each = kl_divergence(self.base_dist, other.base_dist)
        return _sum_last(each, self.reinterpreted_batch_ndims)


def _is_modelled(value):
    return is_seen(value) and isinstance(value, Distribution)


def _parameters_in(value):
    return value._tapecheck_parameters() if _is_modelled(value) else [value]


def kl_divergence(p, q):
    if _is_modelled(p) and _is_modelled(q):
        return p._tapecheck_divergence(q)
    return unknown()(*_parameters_in(p), *_parameters_in(q))


class _Opaque(Distribution):
    """Unknown code, but for one fact: `sample` gives no graph."""

    _tapecheck_is_smooth = False  # it surely has `rsample`

    def __init__(self, *args, **kwargs):
        given = [*args, *kwargs.values()]
        self._tapecheck_given = [part for value in given for part in _parameters_in(value)]

    def sample(self, sample_shape=()):
        sample = torch.empty(number(), dtype=unknown(), device=unknown())
        return drawn_from(sample, self._tapecheck_given, self._tapecheck_is_smooth)

    def rsample(self, sample_shape=()):
        return unknown()(*self._tapecheck_given)

    def log_prob(self, value):
        return unknown()(value, *self._tapecheck_given)

    def entropy(self):
        return unknown()(*self._tapecheck_given)

    def _tapecheck_parameters(self):
        return self._tapecheck_given


class _Smooth(_Opaque):
    _tapecheck_is_smooth = True


class Beta(_Smooth): ...


class Dirichlet(_Smooth): ...


class Gamma(_Smooth): ...


class Laplace(_Smooth): ...


class LogNormal(_Smooth): ...


class MixtureSameFamily(_Opaque): ...


class MultivariateNormal(_Smooth): ...


class OneHotCategorical(_Opaque): ...


class Poisson(_Opaque): ...


class TransformedDistribution(_Opaque): ...


class Uniform(_Smooth): ...
