"""PyTorch's side, with every fair advantage.

Inputs are padded or packed before the clock starts, optimisers are fused, and denormals are flushed.
The padded modes compute the padding and do not mask it, which is quick and slightly wrong.
"""

from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

from benchmarks import workloads
from benchmarks.sides import pytorch_jobs
from benchmarks.workloads import floats


def configure(threads):
    torch.set_flush_denormal(True)  # before any thread starts, so that all inherit it
    torch.set_num_threads(threads)
    torch.manual_seed(0)


def synchronize():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def job(job, packed=False, device="cpu", autocast=False):
    config, splits = workloads.load(job)
    model = pytorch_jobs.Model(config, splits.fields).to(device)
    parameters, options = list(model.parameters()), config.train
    kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[options.optimizer.type_name]
    optimizer = kind(parameters, lr=options.optimizer.lr, fused=True)
    batches = pytorch_jobs.batches(config, splits.train, packed, device)

    def step():
        feed, lengths = next(batches)
        optimizer.zero_grad()
        with torch.autocast("cpu") if autocast else nullcontext():
            loss = model(feed, lengths, packed)
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, options.clip_norm, foreach=True)
        optimizer.step()
        return int(lengths.sum())

    return step


def layer(hidden, lengths, packed=False, cell="lstm", device="cpu", **options):
    module = {"lstm": nn.LSTM, "gru": nn.GRU}[cell](hidden, hidden, device=device, **options)
    x, sizes = _input(hidden, lengths, packed, device)

    def forward():
        return module(rnn.PackedSequence(x, sizes))[0].data if packed else module(x)[0]

    return _forward_and_backward(forward, [x, *module.parameters()])


def layer_norm_lstm(hidden, lengths, packed=False, device="cpu"):
    """The input's projection and its norm are outside the loop. Packed, the batch shrinks as it goes."""
    from_x, from_h = (
        nn.Sequential(nn.Linear(hidden, 4 * hidden, bias=False), nn.LayerNorm(4 * hidden)).to(device)
        for _ in range(2)
    )
    x, sizes = _input(hidden, lengths, packed, device)
    weight, gain, bias = from_h.parameters()

    def forward():
        h = c = x.new_zeros(len(lengths), hidden)
        outs = []
        for projected in from_x(x).split(sizes.tolist()) if packed else from_x(x).unbind():
            if len(projected) < len(h):
                h, c = h[: len(projected)], c[: len(projected)]
            gates = projected + functional.layer_norm(functional.linear(h, weight), gain.shape, gain, bias)
            sigmoids, j = gates.split([3 * hidden, hidden], 1)
            i, f, o = sigmoids.sigmoid().chunk(3, 1)  # the forget bias can live in the norm's bias
            c = torch.addcmul(f * c, i, j.tanh())
            h = o * c.tanh()
            outs.append(h)
        return torch.cat(outs)

    return _forward_and_backward(forward, [x, *from_x.parameters(), weight, gain, bias])


def slstm(hidden, lengths, packed=False, device="cpu"):
    """The cell of configs/slstm.yaml, with the same advantages as `layer_norm_lstm`."""
    from_x = nn.Linear(hidden, 4 * hidden).to(device)
    weight = nn.Parameter(nn.Linear(hidden, 4 * hidden).weight.T.contiguous().to(device))
    x, sizes = _input(hidden, lengths, packed, device)

    def forward():
        h = c = n = x.new_zeros(len(lengths), hidden)
        m, outs = h - 1e9, []
        for projected in from_x(x).split(sizes.tolist()) if packed else from_x(x).unbind():
            if len(projected) < len(h):
                h, c, n, m = (state[: len(projected)] for state in (h, c, n, m))
            i, f, o, z = torch.addmm(projected, h, weight).chunk(4, 1)
            kept = m + functional.logsigmoid(f)
            m = torch.maximum(kept, i)
            i, f = (i - m).exp(), (kept - m).exp()
            c, n = torch.addcmul(f * c, i, z.tanh()), torch.addcmul(i, f, n)
            h = o.sigmoid() * c / n
            outs.append(h)
        return torch.cat(outs)

    return _forward_and_backward(forward, [x, *from_x.parameters(), weight])


def _input(width, lengths, packed, device):
    """Padded as (steps, batch, width), or packed as (rows, width); and the batch's size at each step."""
    sequences = torch.from_numpy(floats(int(lengths.sum()), width)).split(lengths.tolist())
    pack = rnn.pack_sequence(sequences, enforce_sorted=False)
    x = pack.data if packed else rnn.pad_sequence(sequences)
    return x.to(device).requires_grad_(), pack.batch_sizes


def _forward_and_backward(forward, wanted):
    given = None

    def step():
        nonlocal given
        out = forward()
        if given is None:
            given = torch.randn_like(out)
        torch.autograd.grad(out, wanted, given)
        return 1

    return step
