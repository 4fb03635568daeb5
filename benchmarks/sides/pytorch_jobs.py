"""The models of jobs/ in PyTorch, and their batches. Tensors are (steps, batch, ...)."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

_POOL = 50  # batches that are sorted by length together


class Model(nn.Module):
    """Embeddings or a series, a recurrent encoder, and a head. Calling it gives the loss."""

    def __init__(self, config, fields):
        super().__init__()
        encoder, head = config.model["encoder"], config.model["out"]
        self.embeddings = nn.ModuleDict(
            (
                layer.input,
                nn.Sequential(
                    nn.Embedding(len(fields[layer.input].vocabulary), layer.size),
                    nn.Dropout(layer.dropout_prob),
                ),
            )
            for layer in config.model.values()
            if layer.type_name == "embedding"
        )
        self.series = None if self.embeddings else encoder.input
        width = (
            sum(embedding[0].embedding_dim for embedding in self.embeddings.values())
            or fields[self.series].width
        )
        kind = {"basic_lstm": nn.LSTM, "basic_gru": nn.GRU}[encoder.type_name]
        self.encoder = kind(
            width, encoder.hidden_size, encoder.num_layers, bidirectional=encoder.bidirectional
        )
        self.dropout = nn.Dropout(config.model.get("drop", encoder).dropout_prob)
        self.head, self.target = head.type_name, head.target
        classes = len(fields[head.target].vocabulary)
        self.out = nn.Linear(encoder.hidden_size * (1 + encoder.bidirectional), classes)
        self.crf = Crf(classes) if self.head == "crf" else None
        self.state = None

    def forward(self, feed, lengths, packed):
        if self.head == "language_model":
            return self._next_token_loss(feed[self.target])
        inputs = {name: feed[name] for name in self.embeddings or [self.series]}
        if packed:
            packs = {name: rnn.pack_padded_sequence(padded, lengths) for name, padded in inputs.items()}
            x = self._embed({name: pack.data for name, pack in packs.items()})
            out = self.encoder(rnn.PackedSequence(x, next(iter(packs.values())).batch_sizes))[0]
            out = rnn.pad_packed_sequence(out, padding_value=0 if self.crf else -torch.inf)[0]
        else:
            out = self.encoder(self._embed(inputs))[0]
        if self.crf:
            return self.crf(self.out(self.dropout(out)), feed[self.target], lengths.to(out.device))
        return functional.cross_entropy(self.out(self.dropout(out.max(0).values)), feed[self.target])

    def _embed(self, inputs):
        parts = [embed(inputs[name]) for name, embed in self.embeddings.items()] or [inputs[self.series]]
        return torch.cat(parts, -1) if parts[1:] else parts[0]

    def _next_token_loss(self, ids):
        out, state = self.encoder(self._embed({self.target: ids[:-1]}), self.state)
        self.state = tuple(part.detach() for part in state)
        return functional.cross_entropy(self.out(out.flatten(0, 1)), ids[1:].flatten())


class Crf(nn.Module):
    """The forward algorithm on rescaled probabilities: a small product a step, far cheaper than logsumexp."""

    def __init__(self, classes):
        super().__init__()
        self.start = nn.Parameter(torch.zeros(classes))
        self.end = nn.Parameter(torch.zeros(classes))
        self.transitions = nn.Parameter(torch.zeros(classes, classes))

    def forward(self, scores, tags, lengths):
        emissions, moves = scores.log_softmax(-1), self.transitions.exp()
        alphas, totals = [], []
        for emitted in emissions.exp().unbind():
            alpha = emitted * (alphas[-1] @ moves if alphas else self.start.exp())
            totals.append(alpha.sum(1, keepdim=True))
            alphas.append(alpha / totals[-1])
        real = torch.arange(len(tags), device=tags.device)[:, None] < lengths
        last = lengths - 1, torch.arange(len(lengths), device=tags.device)
        every_path = (torch.stack(totals)[..., 0].log() * real).sum()
        every_path += (torch.stack(alphas)[last] @ self.end.exp()).log().sum()
        true_path = (emissions.gather(2, tags[..., None])[..., 0] * real).sum()
        true_path += (self.transitions[tags[:-1], tags[1:]] * real[1:]).sum()
        true_path += self.start[tags[0]].sum() + self.end[tags[last]].sum()
        return (every_path - true_path) / len(lengths)


def batches(config, dataset, packed, device):
    """Endless (feed, lengths), longest first. They are shuffled if `packed`, and else bucketed by length."""
    size = config.train.batch_size
    if dataset.stream:
        yield from _lanes(dataset, size, config.train.bptt, device)
    lengths, generator = dataset.lengths(), np.random.default_rng(config.seed)
    fields = {name: _padded(dataset[name], lengths).to(device) for name in dataset.fields}
    while True:
        order = generator.permutation(len(dataset))
        if not packed:
            order = np.concatenate([pool[lengths[pool].argsort()] for pool in _cut(order, _POOL * size)])
        chosen = _cut(order, size)
        generator.shuffle(chosen)
        for examples in chosen:
            examples = examples[(-lengths[examples]).argsort()]
            index, longest = torch.from_numpy(examples).to(device), lengths[examples[0]]
            feed = {
                name: field[:longest, index] if field.ndim > 1 else field[index]
                for name, field in fields.items()
            }
            yield feed, torch.from_numpy(lengths[examples])


def _lanes(dataset, size, bptt, device):
    (name,) = dataset.fields
    ids = torch.tensor(dataset[name].rows[:, 0], dtype=torch.int64)
    lanes = ids[: len(ids) // size * size].view(size, -1).T.contiguous().to(device)
    while True:
        for start in range(0, len(lanes) - bptt, bptt):
            yield {name: lanes[start : start + bptt + 1]}, torch.full((size,), bptt)


def _cut(order, size):
    return np.split(order, range(size, len(order), size))


def _padded(values, lengths):
    rows = torch.tensor(values.rows)
    rows = rows if rows.is_floating_point() else rows[:, 0].long()
    return rnn.pad_sequence(rows.split(lengths.tolist())) if values.levels else rows
