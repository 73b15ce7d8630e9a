"""Train a small network, let its sensor drift, and adapt it without labels."""

import torch
from torch import nn

import adapt

torch.manual_seed(0)
centres = torch.randn(4, 8)


def readings(count):
    labels = torch.randint(4, (count,))
    return centres[labels] + 0.5 * torch.randn(count, 8), labels


model = nn.Sequential(nn.Linear(8, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 4))
optimiser = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(100):
    inputs, labels = readings(64)
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimiser.step()

inputs, labels = readings(640)
drifted = inputs + 3 * torch.randn(8)

adapter = adapt.wrap(model.eval(), method="tent")
adapted = torch.cat([adapter(batch) for batch in drifted.split(64)])

for name, answers in (("frozen", model(drifted)), ("adapted", adapted)):
    print(f"{name}: {(answers.argmax(1) == labels).float().mean():.0%}")
