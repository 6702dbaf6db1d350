"""A scene that Fracas draws itself: two figures meet, fight, and part."""

import io
import math
from pathlib import Path

import av
import cv2
import numpy as np

from fracas.files import write_atomically

WIDTH, HEIGHT, FPS = 640, 360, 15
FIGHT_STARTS, FIGHT_ENDS, SCENE_ENDS = 4.0, 10.0, 17.0

_CAPTION = "DRAWN SCENE - NOT REAL FOOTAGE"


def write_scene(
    path: Path, seed: int = 0, start: float = 0, end: float = SCENE_ENDS, noise: float = 0
) -> None:
    """Save the scene from `start` to `end` seconds as H.264. It repeats after its end.

    The seed varies place and people. `noise` imitates a sensor, in grey levels.
    """
    scene = Scene(random := np.random.RandomState(seed))
    grain = cv2.merge([random.normal(0, noise, (2 * HEIGHT, WIDTH)).round().astype(np.int8)] * 3)
    with av.open(content := io.BytesIO(), "w", format="mp4") as file:
        stream = file.add_stream("h264", rate=FPS, options={"preset": "veryfast", "crf": "22"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for index in range(round((end - start) * FPS)):
            picture = scene.draw((start + index / FPS) % SCENE_ENDS)
            picture = cv2.add(picture, grain[random.randint(HEIGHT) :][:HEIGHT], dtype=cv2.CV_8U)
            file.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(np.asarray(picture, np.uint8), format="rgb24")
                )
            )
        file.mux(stream.encode())
    write_atomically(path, content.getvalue())


class Scene:
    def __init__(self, random: np.random.RandomState) -> None:
        self._background = _street(random)
        self._meeting = np.array([random.uniform(260, 380), random.uniform(290, 335)])
        self._height = random.uniform(140, 210)
        self._pace = random.uniform(35, 55)
        self._clothes = random.randint(15, 245, (2, 3)).tolist()
        self._rhythms = random.uniform(8, 17, (2, 8))
        self._phases = random.uniform(0, math.tau, (2, 8))

    def draw(self, time: float) -> np.ndarray:
        picture = self._background.copy()
        fury = min(max(min(time - FIGHT_STARTS, FIGHT_ENDS - time) * 3, 0), 1)
        walked = min(time - FIGHT_STARTS, 0) + max(time - FIGHT_ENDS, 0)
        for person, facing in enumerate((1, -1)):
            jolts = fury * np.sin(self._rhythms[person] * time + self._phases[person])
            along = facing * (walked * self._pace + self._height * (0.16 * jolts[0] - 0.22))
            feet = self._meeting + np.array([along, 8 * person + 6 * jolts[1]])
            pose = _pose(0.4 * math.sin(5 * walked + person), fury, jolts)
            joints = feet + pose * [facing, -1] * self._height
            _draw_figure(picture, joints, self._height, self._clothes[person])
        return picture


def _street(random: np.random.RandomState) -> np.ndarray:
    picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    horizon = random.randint(130, 190)
    picture[:horizon] = random.randint(110, 170) + random.randint(-15, 15, 3)
    picture[horizon:] = random.randint(130, 200) + random.randint(-10, 10, 3)
    for left in range(random.randint(10, 60), WIDTH, random.randint(90, 150)):
        cv2.rectangle(picture, (left, 45), (left + 50, horizon - 30), (60, 75, 95), -1)
        cv2.line(picture, (left, horizon), (2 * left - WIDTH // 2, HEIGHT), (110, 110, 110), 1)
    cv2.putText(picture, _CAPTION, (12, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    return picture


def _pose(stride: float, fury: float, jolts: np.ndarray) -> np.ndarray:
    """Head, neck, hip, then two joints for each limb, in body heights from the feet."""

    def reach(origin: np.ndarray, angle: float, length: float) -> np.ndarray:
        return origin + length * np.array([math.sin(angle), -math.cos(angle)])

    hip = np.array([0, 0.48 - 0.04 * fury])
    upright = math.pi - 0.45 * jolts[2]
    neck = reach(hip, upright, 0.32)
    joints = [reach(neck, upright, 0.11), neck, hip]
    limbs = [
        (neck, 0.19, -stride + 1.2 * fury + jolts[3], 0.3 + fury - jolts[3]),
        (neck, 0.19, stride + 1.2 * fury + jolts[4], 0.3 + fury - jolts[4]),
        (hip, 0.24, stride + 0.4 * fury + 0.8 * jolts[5], -0.15 - 0.5 * abs(jolts[7])),
        (hip, 0.24, -stride - 0.3 * fury + 0.3 * jolts[6], -0.15),
    ]
    for root, length, angle, bend in limbs:
        middle = reach(root, angle, length)
        joints += [middle, reach(middle, angle + bend, length)]
    return np.array(joints)


def _draw_figure(picture: np.ndarray, joints: np.ndarray, height: float, shirt: list[int]) -> None:
    points = joints.round().astype(np.int32)
    trousers, skin = [35, 40, 60], [205, 160, 125]
    for chain, colour, width in [
        ([2, 7, 8], trousers, 0.08),
        ([2, 9, 10], trousers, 0.08),
        ([1, 2], shirt, 0.15),
        ([1, 3, 4], shirt, 0.06),
        ([1, 5, 6], shirt, 0.06),
        ([0, 0], skin, 0.15),
    ]:
        cv2.polylines(picture, [points[chain]], False, colour, round(width * height), cv2.LINE_AA)
