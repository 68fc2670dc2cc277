"""Functions of libraries that give a trainable module whose insides we do not model."""

import re

BUILDERS = ("torchvision.models.", "timm.create_model", "timm.models.create_model")
# Transformers has thousands of architectures, all named by one convention.
ARCHITECTURE_BUILDER = re.compile(
    r"transformers\.(\w+\.)*(?!TF[A-Z]|Flax|DataCollator|\w*(Output|Dataset|Config))"
    r"[A-Z]\w*(Model(With[A-Z]\w+)?|For[A-Z]\w+)(\.from_pretrained|\.from_config)?"
)


def builds_network(full_name: str) -> bool:
    if full_name.startswith(BUILDERS):
        return not full_name.endswith(("Weights", "transforms"))
    return ARCHITECTURE_BUILDER.fullmatch(full_name) is not None
