"""`torch.utils.data`. Every batch is like the first sample."""

import torch

from tapecheck import holds_graph, is_seen, number, repeat, unknown


class Dataset: ...


class IterableDataset(Dataset): ...


class TensorDataset(Dataset):
    def __init__(self, *tensors):
        self.tensors = tensors

    def __len__(self):
        return len(self.tensors[0])

    def __getitem__(self, index):
        return tuple([tensor[index] for tensor in self.tensors])


def _collated(sample):
    if not is_seen(sample):
        return unknown()
    if isinstance(sample, torch.Tensor):
        return torch.stack([sample, *unknown()])
    if isinstance(sample, dict):
        return {key: _collated(value) for key, value in sample.items()}
    return [_collated(part) for part in sample] if isinstance(sample, (tuple, list)) else unknown()


class DataLoader:
    def __init__(self, dataset, batch_size=1, *args, collate_fn=None, drop_last=False, **settings):
        self.dataset = dataset
        self.batch_size = batch_size
        self._is_visible = (
            is_seen(dataset)
            and isinstance(dataset, (TensorDataset, torch.Tensor))
            and collate_fn is None
        )
        # Other datasets are left unread, unless their samples may carry a graph.
        self._is_sampled = collate_fn is None and is_seen(dataset) and holds_graph(dataset)
        self._length = number()
        self._size = number()
        is_sampled = len(args) > 1 or "sampler" in settings or "batch_sampler" in settings
        is_sized = is_seen(dataset) and not is_sampled and is_seen(len(dataset)) and len(dataset)
        if is_sized and is_seen(batch_size) and batch_size:
            self._length = (len(dataset) + (0 if drop_last else batch_size - 1)) // batch_size
            self._size = min(batch_size, len(dataset))

    def __getattr__(self, name):
        return unknown()

    def __len__(self):
        return self._length

    def __iter__(self):
        return repeat(self._batch, self._length)

    def _batch(self):
        if not self._is_visible:
            return _collated(self.dataset[0]) if self._is_sampled else unknown()
        if isinstance(self.dataset, TensorDataset):
            return [tensor[: self._size].clone() for tensor in self.dataset.tensors]
        return self.dataset[: self._size].clone()
