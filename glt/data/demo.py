"""`demo`: a small made-up citation graph, the same on every machine."""

import numpy as np
import torch
from torch_geometric.data import Data

from glt.data.tensors import arcs_of_pairs

NODES, CLASSES, WORDS = 800, 4, 200
COMMUNITIES = 16  # each belongs to one class
WORDS_PER_NODE, ON_TOPIC = 12, 0.25
# Edges drawn within a community, within a class, and between any two nodes.
EDGES = {COMMUNITIES: 1400, CLASSES: 250, 1: 450}
TRAIN_PER_CLASS, VALIDATION = 10, 280


def demo_graph() -> Data:
    random = np.random.RandomState(0)  # unlike Generator, its stream is frozen
    node = np.arange(NODES)
    y = node % CLASSES

    # Most words are noise, so a node's own words say little and its neighbours matter.
    words = random.randint(WORDS, size=(NODES, WORDS_PER_NODE))
    topical = words - words % CLASSES + y[:, None]
    words = np.where(random.rand(*words.shape) < ON_TOPIC, topical, words)
    x = np.zeros((NODES, WORDS), dtype=np.float32)
    x[node[:, None], words] = 1

    # Uneven popularity gives hubs and leaves, on which degree and spectral pruners disagree.
    popularity = random.lognormal(sigma=0.8, size=NODES)
    pairs = []
    for groups, count in EDGES.items():
        sources = np.resize(random.permutation(NODES), count)
        for group in range(groups):
            members, ends = node[group::groups], sources[sources % groups == group]
            chance = popularity[members] / popularity[members].sum()
            pairs.append(np.stack([ends, random.choice(members, len(ends), p=chance)]))
    edges = torch.from_numpy(np.concatenate(pairs, axis=1)).long()

    train = TRAIN_PER_CLASS * CLASSES
    return Data(
        x=torch.from_numpy(x / x.sum(axis=1, keepdims=True)),
        edge_index=arcs_of_pairs(edges[:, edges[0] != edges[1]], NODES, directed=False),
        y=torch.from_numpy(y),
        train_mask=torch.from_numpy(node < train),
        val_mask=torch.from_numpy((node >= train) & (node < train + VALIDATION)),
        test_mask=torch.from_numpy(node >= train + VALIDATION),
    )
