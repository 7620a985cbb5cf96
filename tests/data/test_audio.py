import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import dlprio_core as dp
from dlprio_core.data.modalities.audio import waveform
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from tests.samples import AUDIO_NET, write_images, write_net, write_tone


@pytest.fixture
def tones(tmp_path):
    """WAV and FLAC of several rates and lengths. low/odd.wav is a high tone."""
    for index in range(40):
        name, hertz = (("low", 500), ("high", 1500))[index % 2]
        path = tmp_path / "tones" / name / f"{index}.{'flac' if index % 3 else 'wav'}"
        write_tone(path, hertz + 5 * index, 44100 if index % 5 == 0 else 8000, 0.2 + index % 3 / 10)
    write_tone(tmp_path / "tones/low/odd.wav", 1600, channels=2)
    return tmp_path / "tones"


@pytest.mark.parametrize("seconds", [0, 0.3])
@pytest.mark.slow
def test_clips_reach_the_model_at_one_rate_and_serve_both_queues(tmp_path, tones, seconds):
    write_tone(tmp_path / "new/a.wav", 400), write_tone(tmp_path / "new/b.wav", 1000)
    model = write_net(tmp_path, AUDIO_NET)
    project = dp.Project.create(tmp_path / "p", tones, tmp_path / "new", model, embedder="none")
    Session(tmp_path / "p").set({"model": {"seconds": seconds}, "mutants": {"epochs": 1}})
    assert len(project.queue("failures").ranking()) == 2
    for method in ("fused", "dfaulo"):
        ranking = project.queue("faults", method).ranking()
        assert list(ranking["id"][ranking["predicted"] != ranking["label"]]) == ["low/odd.wav"]
    assert project.queue("faults").ranking()["id"][0] == "low/odd.wav"


def test_damaged_clips_are_set_aside_and_the_rest_need_no_model(tmp_path, tones):
    (tones / "low/bad.wav").write_bytes(b"RIFF....")
    (tones / "low/notes.txt").write_text("not an item")
    project = dp.Project.create(tmp_path / "p", tones, embedder="none")
    assert project.queue("faults").ranking()["id"][0] == "low/odd.wav"
    assert [item for item, _ in Session(tmp_path / "p").dataset.split("train").set_aside] == [
        "low/bad.wav"
    ]


def test_a_manifest_and_parquet_hold_clips_and_playback_keeps_the_samples(tmp_path, tones):
    (tmp_path / "m.csv").write_text("file,label\ntones/high/1.flac,x")
    content = (tones / "high/1.flac").read_bytes()
    pq.write_table(
        pa.table({"audio": [{"bytes": content}], "label": ["x"]}), tmp_path / "m.parquet"
    )
    for name in ("m.csv", "m.parquet"):
        session = Session.create(
            tmp_path / f"p-{name}", {"train": {"source": str(tmp_path / name)}}
        )
        played, kind = session.dataset.split("train").inputs.render(0, "full")
        assert kind == "audio/wav"
        expected = soundfile.read(io.BytesIO(content))[0]
        np.testing.assert_allclose(soundfile.read(io.BytesIO(played))[0], expected, atol=1e-4)


def test_a_waveform_is_as_tall_as_each_span_is_loud():
    heights = (np.asarray(waveform(np.repeat([0, 0.1, -0.05], 10), 3, 100))[:, :, 3] > 0).sum(0)
    np.testing.assert_allclose(heights, [2, 92, 46], atol=1)


def test_one_project_holds_one_modality(tmp_path, tones):
    with pytest.raises(dp.DlprioError, match="audio in train and image in pool"):
        dp.Project.create(tmp_path / "p", tones, write_images(tmp_path / "new", ["a.png"]))


def test_whisper_embeds_clips_of_any_length(tmp_path, tones):
    transformers, sizes = hub.library(), {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    parts = {f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()}
    config = transformers.WhisperConfig(d_model=16, init_std=0.3, **parts)
    transformers.WhisperModel(config).save_pretrained(tmp_path / "whisper")
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path / "whisper")
    for index, (hertz, seconds) in enumerate([(500, 0.01), (500, 2.5), (500, 2.6), (3000, 2.5)]):
        write_tone(tmp_path / f"new/{index}.wav", hertz, seconds=seconds)
    dp.Project.create(tmp_path / "p", None, tmp_path / "new", embedder=f"hf:{tmp_path / 'whisper'}")
    vectors = Session(tmp_path / "p").signals.get(EMBEDDINGS, "pool")
    assert np.isfinite(vectors).all()
    assert vectors[1] @ vectors[2] > vectors[1] @ vectors[3]


def test_a_clip_that_the_model_cannot_take_is_named(tmp_path, tones):
    write_tone(tones / "low/blip.wav", 500, seconds=0.001)
    code = AUDIO_NET.replace("        cut =", "        assert clips.shape[2] > 99\n        cut =")
    with pytest.raises(dp.DlprioError, match=r'"low/blip.wav": .* 8 samples .* model.seconds'):
        dp.Project.create(
            tmp_path / "p", tones, model=write_net(tmp_path, code), embedder="none"
        ).scan()
