"""Two pretrained models with real inputs, and faults that leave their float results unchanged.

The weights are downloaded from Hugging Face. This needs `pip install transformers scikit-image`.
"""

from pydoc_data.topics import topics

import numpy as np
import torch
from torch import nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1, self.act1 = nn.BatchNorm2d(outputs), nn.ReLU()
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2, self.act2 = nn.BatchNorm2d(outputs), nn.ReLU()
        self.downsample = None
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn2(self.conv2(self.act1(self.bn1(self.conv1(x)))))
        return self.act2(y + (x if self.downsample is None else self.downsample(x)))


class ResNet18(nn.Module):
    """It has the names of timm's, and so takes its checkpoints."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1, self.act1, self.maxpool = nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256), (256, 512))
        )
        self.global_pool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(self.act1(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.global_pool(x).flatten(1))


class Encoder(nn.Module):
    def __init__(self, bert):
        super().__init__()
        self.bert = bert

    def forward(self, tokens):
        return self.bert(tokens)[0]


def resnet18():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    return model.eval()


def minilm():
    from transformers import AutoModel

    return Encoder(AutoModel.from_pretrained(MINILM)).eval()


def images(count, seed):
    """Return random crops of scikit-image's photographs, normalised as for ImageNet."""
    from skimage import data, transform

    photographs = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    random, cases = np.random.default_rng(seed), []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.shape[:2]) * random.uniform(0.6, 1))
        top, left = (random.integers(size - side + 1) for size in photograph.shape[:2])
        crop = transform.resize(photograph[top : top + side, left : left + side], (224, 224))
        crop = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        cases.append((torch.tensor(crop).float().permute(2, 0, 1)[None].contiguous(),))
    return cases


def sentences(count, seed):
    """Return 64 tokens from each of some topics of Python's manual."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    texts = [text[200:900] for text in topics.values() if len(text) > 900][seed * count :][:count]
    options = {"max_length": 64, "truncation": True, "return_tensors": "pt"}
    return [(tokenizer(text, **options).input_ids,) for text in texts]


@torch.no_grad()
def rescale(model, inputs, producer, reader, factor):
    """Multiply a channel of the producer, and divide the reader's weights for it.

    Only a ReLU or a weighted sum may lie between them. A large factor makes an outlier in the
    activation, and a small one an outlier in the reader's weights.
    """
    seen = []
    with producer.register_forward_hook(lambda *call: seen.append(call[-1])):
        model(*inputs)
    axis = 1 if isinstance(producer, nn.BatchNorm2d) else -1
    values = seen[0].relu().movedim(axis, 0).flatten(1)
    channel = values.mean(1).argmax()
    if factor > 1:
        # The divided weights round to zero, which in the most active channel is a second fault.
        # So a middling channel is raised, to `factor` times the largest value of any.
        channel = values.mean(1).argsort()[len(values) // 2]
        factor *= values.max() / values[channel].max()
    producer.weight[channel] *= factor
    producer.bias[channel] *= factor
    reader.weight[:, channel] /= factor
