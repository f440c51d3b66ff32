"""Transformers and today's other networks, from their authors' packages, with seeded random weights.

A name is an Ultralytics model (yolo12s), one of DETECTORS, or a timm model (vit_base_patch16_224, resnet50).
Nothing is downloaded.
"""

import os
from typing import Any

import torch
from torch import Tensor, nn

DETECTORS = {"rtdetr_r18": 640, "dfine_s": 640, "rfdetr_s": 512}  # and the side of their pictures


class Outputs(nn.Module):
    """A network that returns a flat tuple. For a transformer detector that is scores and boxes."""

    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        result = self.network(images)
        if hasattr(result, "pred_boxes"):
            return result.logits.sigmoid(), result.pred_boxes
        return tuple(result) if isinstance(result, tuple | list) else (result,)

    def expect_batch(self, batch: int) -> None:
        """An Ultralytics head keeps its anchors while its input has the shape that it saw last."""
        for layer in self.modules():
            if isinstance(getattr(layer, "shape", None), torch.Size):
                layer.shape = torch.Size([batch, *layer.shape[1:]])


def ultralytics_network(name: str) -> nn.Module:
    import ultralytics

    ultralytics.settings.update({"sync": False})
    network = ultralytics.YOLO(f"{name}.yaml").model.eval().fuse(verbose=False)
    for layer in network.modules():
        if isinstance(layer, ultralytics.nn.modules.Detect):
            layer.export, layer.format = True, "onnx"
        elif isinstance(layer, ultralytics.nn.modules.C2f):
            layer.forward = layer.forward_split
    return network


def transformer_detector(name: str) -> nn.Module:
    import transformers as t

    common = {"num_labels": 80, "decoder_layers": 3, "freeze_backbone_batch_norms": False, "hidden_expansion": 0.5}
    if name == "rtdetr_r18":
        resnet = t.RTDetrResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
        )
        return t.RTDetrV2ForObjectDetection(
            t.RTDetrV2Config(backbone_config=resnet, encoder_in_channels=[128, 256, 512], **common)
        )
    if name == "dfine_s":
        hgnet = t.HGNetV2Config(
            stem_channels=[3, 16, 16],
            stage_in_channels=[16, 64, 256, 512],
            stage_mid_channels=[16, 32, 64, 128],
            stage_out_channels=[64, 256, 512, 1024],
            hidden_sizes=[64, 256, 512, 1024],
            stage_num_blocks=[1, 1, 2, 1],
            stage_numb_of_layers=[3] * 4,
            use_learnable_affine_block=True,
            out_indices=[2, 3, 4],
        )
        config = t.DFineConfig(
            backbone_config=hgnet,
            encoder_in_channels=[256, 512, 1024],
            depth_mult=0.34,
            decoder_n_points=[3, 6, 3],
            **common,
        )
        return t.DFineForObjectDetection(config)
    dino = t.RfDetrDinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        patch_size=16,
        num_windows=2,
        image_size=512,
        out_features=["stage3", "stage6", "stage9", "stage12"],
    )
    network = t.RfDetrForObjectDetection(t.RfDetrConfig(backbone_config=dino, num_labels=80))
    for layer in network.modules():  # the positions already fit the picture, and their resizing cannot be exported
        if hasattr(layer, "interpolate_pos_encoding"):
            layer.interpolate_pos_encoding = lambda *_, layer=layer: layer.position_embeddings
    return network


def scale_to_the_data(network: Outputs) -> None:
    """A new network's signal would die out within a few convolutions."""

    def rescale(layer: nn.Conv2d, _: Any, output: Tensor) -> Tensor:
        bias = 0 if layer.bias is None else layer.bias[:, None, None]
        gain = 0.7 / (output - bias).std().clamp(min=1e-12)
        layer.weight *= gain
        return (output - bias) * gain + bias

    layers = [layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d) and ".dfl." not in name]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    network(torch.rand(1, 3, network.size, network.size))
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def make(name: str) -> Outputs:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    torch.manual_seed(0)
    if name.startswith("yolo"):
        network = Outputs(ultralytics_network(name), 640)
    elif name in DETECTORS:
        network = Outputs(transformer_detector(name), DETECTORS[name])
    else:
        import timm

        backbone = timm.create_model(name)
        network = Outputs(backbone, backbone.default_cfg["input_size"][-1])
    network.eval().requires_grad_(False)
    scale_to_the_data(network)
    return network
