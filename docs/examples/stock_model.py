"""An ImageNet model from the Hub, on photographs that have lost their contrast."""

import adapt

# The sample's folders, as the nearest of ImageNet's classes.
labels = {"dog": "dingo", "elephant": "tusker", "guitar": "electric guitar", "horse": "sorrel"}

result = adapt.classify(
    "sample:photograph",
    model="timm/resnet18.tv_in1k",
    labels=labels,
    classes=list(labels.values()),
    shift="contrast",
    severity=0.9,
)
print(f"frozen: {result.frozen_accuracy:.0%}, adapted: {result.accuracy:.0%}")
