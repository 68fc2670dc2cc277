"""Which failures of the reducer of `DistributedDataParallel` are sure, and what causes each."""
