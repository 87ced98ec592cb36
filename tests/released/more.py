"""A user's data, model and optimiser, as the runs of format 2 hold them. Do not edit."""

import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import SAGEConv
from torch_geometric.transforms import ToUndirected

RATES = {"lr": 0.05}


def films():
    data, film, user = HeteroData(), torch.arange(60), torch.arange(30)
    data["film"].y = film % 3
    data["film"].x = torch.eye(3)[film % 3] + (film[:, None] * torch.tensor([3, 5, 7]) % 11) / 16
    data["user"].x = torch.eye(3)[user % 3]
    rated = [user.repeat(3), torch.cat([user, user + 30, (user * 7 + 1) % 60])]
    data["user", "rates", "film"].edge_index = torch.stack(rated)
    return ToUndirected()(data)


class Wide(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last, self.act = SAGEConv(inputs, 16), SAGEConv(16, outputs), torch.relu
        # Drawn weights would differ from one kind of CPU to another.
        for weight in self.parameters():
            steps = torch.arange(weight.numel()).view(weight.shape)
            weight.data = (steps * 7 % 11 - 5) / 16

    def forward(self, x, edge_index):
        return self.last(self.act(self.first(x, edge_index)), edge_index)


def adam(parameters):
    return torch.optim.Adam(parameters, RATES["lr"])
