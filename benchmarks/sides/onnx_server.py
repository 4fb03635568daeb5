"""An exported text classifier behind lodtrain's server stack. Its arguments are MODEL.onnx THREADS MODE.

`alone` runs each request as it comes, as a handler that a user writes would. `batched` also has our batching.
"""

import json
import sys
import unicodedata

import numpy as np
import onnxruntime
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from lodtrain.serving import Limits, make_app
from lodtrain.serving.answers import Reply
from lodtrain.serving.server import listen


def answerer(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    ids = {token: id_ for id_, token in enumerate(metadata["inputs"]["text"]["vocabulary"])}
    labels = metadata["heads"]["out"]["labels"]

    def answer(bodies):
        requests = [json.loads(body)["examples"] for body in bodies]
        texts = [unicodedata.normalize("NFC", text.lower()).split(" ") for own in requests for text in own]
        lengths = np.array(list(map(len, texts)))
        padded = np.zeros((len(texts), lengths.max()), np.int64)
        padded[np.arange(lengths.max()) < lengths[:, None]] = [
            ids.get(word, 0) for text in texts for word in text
        ]
        (chances,) = session.run(["out.probabilities"], {"text": padded, "text.lengths": lengths})
        best = zip(chances.argmax(1).tolist(), chances.max(1).tolist(), strict=True)
        records = iter([{"out": {"label": labels[place], "probability": chance}} for place, chance in best])
        return [
            Reply(200, json.dumps({"predictions": [next(records) for _ in own]}).encode()) for own in requests
        ]

    return answer


def main(path, threads, mode):
    answer = answerer(path, int(threads))

    async def alone(request):
        return Response(answer([await request.body()])[0].body, media_type="application/json")

    plain = Starlette(routes=[Route("/predict", alone, methods=["POST"])])
    listen(plain if mode == "alone" else make_app(answer, {}, Limits(2**20, 256)), "127.0.0.1", 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
