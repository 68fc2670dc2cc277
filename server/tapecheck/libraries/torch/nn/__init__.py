"""`torch.nn`: modules and the measured layers."""
