import pytest
import torch

from tests.models import pipelines

KINDS = [
    pipelines.own_image,
    pipelines.timm_image,
    pipelines.torchvision_image,
    pipelines.hf_image,
    pipelines.hf_own_weights,
    pipelines.hf_text,
    pipelines.hf_pair,
    pipelines.decoder,
    pipelines.own_gru,
    pipelines.own_audio,
    pipelines.hf_audio,
    pipelines.image_folder_of_rgba,
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_item_gets_the_outputs_of_the_models_own_pipeline(tmp_path, kind):
    torch.manual_seed(0)
    pipeline = kind(tmp_path)
    pipeline.check(pipeline.scanned(tmp_path / "p"))
