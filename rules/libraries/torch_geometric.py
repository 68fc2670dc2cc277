"""Message passing in PyTorch Geometric, which inspects and generates code to do it."""

from torch import nn

from tapecheck import arguments, is_seen, number, unknown


class Linear(nn.Linear):
    def __init__(self, in_channels, out_channels, bias=True, *args, **kwargs):
        super().__init__(number(), out_channels, bias)
        self.in_channels, self.out_channels = in_channels, out_channels


def _is_a_pair(value):
    return is_seen(value) and isinstance(value, (tuple, list))


def _call_with(method, values, *first):
    """`x_j` is `x` at the source of each edge, and `x_i` at its target."""
    chosen = {}
    for name, default in list(arguments(method).items())[len(first) :]:
        if name in list(values):
            chosen[name] = values[name]
        elif name.endswith(("_i", "_j")) and name[:-2] in list(values):
            whole = values[name[:-2]]
            whole = whole[int(name.endswith("_i"))] if _is_a_pair(whole) else whole
            is_absent = is_seen(whole) and whole is None
            chosen[name] = None if is_absent else whole.index_select(0, _indices())
        else:
            chosen[name] = default if name == "ptr" else number()
    return method(*first, **chosen)


def _indices():
    return unknown().long()


# The unknown base answers for whatever is left out.
class MessagePassing(unknown(), nn.Module):
    def __init__(self, aggr="sum", *, flow="source_to_target", node_dim=-2, **settings):
        super().__init__()
        self.aggr, self.flow, self.node_dim, self.explain = aggr, flow, node_dim, False

    def reset_parameters(self):
        pass

    def propagate(self, edge_index, size=None, **values):
        messages = _call_with(self.message, values)
        return _call_with(self.update, values, _call_with(self.aggregate, values, messages))

    def edge_updater(self, edge_index, size=None, **values):
        return _call_with(self.edge_update, values)

    def message(self, x_j):
        return x_j

    def aggregate(self, inputs, index=None, ptr=None, dim_size=None):
        """As a sum does. Other aggregations save more."""
        return inputs.new_zeros(number()).scatter_add_(0, _indices(), inputs)

    def update(self, inputs):
        return inputs
