"""Original packets reach the disk at once, and the clip is made from them, after a restart too."""

import hashlib
import io
import shutil
import subprocess
import time
from unittest.mock import Mock
from zipfile import ZipFile

import av
import pytest

from fracas.errors import VideoError
from fracas.evidence import clips, recorder
from fracas.evidence.spool import SpoolWriter, read_spool
from fracas.video.feed import Format, Packet, Tape
from rigs.desk import box
from rigs.product import ffmpeg, wait_for


@pytest.fixture(scope="module")
def hevc_packets(tmp_path_factory):
    path = tmp_path_factory.mktemp("hevc") / "main.hevc"
    source = ["-f", "lavfi", "-i", "testsrc2=s=320x180:r=10:d=1", "-c:v", "libx265"]
    ffmpeg(*source, "-x265-params", "log-level=none:bframes=0", path)
    with av.open(str(path)) as file:
        return [(bytes(packet), packet.is_keyframe) for packet in file.demux() if packet.size]


def wait_for_clip(site, incident):
    wait_for(lambda: site.desk.ledger.get(incident).clip == "ready")
    return site.desk.ledger.get(incident)


def export(site, incident, directory):
    content = site.admin.get(f"/api/incidents/{incident}/archive.zip").content
    ZipFile(io.BytesIO(content)).extractall(directory)
    return (directory / "sheet.html").read_text()


def test_packets_are_on_disk_while_the_encoder_is_busy_and_a_restart_finishes_the_clips(
    hevc_packets, tmp_path, monkeypatch
):
    def encode_until_cancelled(_packets, _path, cancelled):
        cancelled.wait()
        raise clips.CancelledError

    cameras = [{"name": f"camera {index}", "source": __file__} for index in range(8)]
    stopped, killed = tmp_path / "stopped", tmp_path / "killed"
    stopped.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "write_clip", encode_until_cancelled)
        patch.setattr(recorder, "SHUTDOWN_SECONDS", 0)
        with box(stopped, cameras=cameras) as site:
            for feed in site.desk.feeds.values():
                start = time.monotonic() - 1
                for index, (data, is_keyframe) in enumerate(hevc_packets):
                    feed.main.add(Packet(start + index / 10, data, is_keyframe, Format("hevc")))
            incidents = [site.fight(name, ends=name == "camera 0") for name in site.desk.feeds]
            paths = [site.desk.ledger.store.get_spool_path(key) for key in incidents]
            wait_for(lambda: all(path.exists() and read_spool(path).tapes for path in paths), 1)
            for path in paths:
                packets = read_spool(path).tapes[0].packets
                assert [(packet.data, packet.keyframe) for packet in packets] == hevc_packets
            with site.desk.ledger.writer.flush_lock:
                shutil.copytree(stopped, killed, ignore=shutil.ignore_patterns(".*"))
    for directory in (stopped, killed):
        with box(directory, cameras=cameras) as site:
            for incident in incidents[1:-1]:
                assert wait_for_clip(site, incident).clip_partial == (directory == killed)
                with av.open(str(site.desk.ledger.store.clip_of(incident))) as file:
                    assert [frame.width for frame in file.decode(video=0)] == [320] * 10
            assert ("PARTIAL" in export(site, incident, tmp_path / "out")) == (directory == killed)
        assert list(directory.glob("data/evidence/*.packets")) == []


def test_a_failed_clip_is_not_ready_and_an_altered_one_fails_its_checksum(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "write_clip", Mock(side_effect=VideoError("the encoder failed.")))
        with box(tmp_path) as site:
            incident = site.fight(ends=True)
    assert site.desk.ledger.get(incident).clip == "none"
    with box(tmp_path) as site:
        record = wait_for_clip(site, incident)
        path = site.desk.ledger.store.clip_of(incident)
        assert record.clip_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
        path.write_bytes(path.read_bytes() + b"altered")
        assert "CHANGED" in export(site, incident, tmp_path / "out")
    command = ["sha256sum", "--check", "SHA256SUMS"]
    report = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, text=True).stdout
    assert ("clip.mp4: FAILED" in report, "snapshot.jpg: OK" in report) == (True, True)


def test_a_spool_that_is_torn_anywhere_gives_the_packets_before_the_tear(tmp_path):
    packets = [Packet(float(n), b"data", n == 0, Format("h264", bytes([n // 2]))) for n in range(3)]
    SpoolWriter(path := tmp_path / "a.packets", [Tape(packets)], 0).append(is_last=True)
    content = path.read_bytes()
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        footage = read_spool(path)
        found = footage.tapes[0].packets if footage.tapes else []
        assert (found, footage.is_complete) == (packets[: len(found)], size == len(content))
    assert found == packets
