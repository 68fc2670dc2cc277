"""Programs that run, in which only some weights learn: does `flow` name the same as PyTorch?"""
