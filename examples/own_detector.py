"""Name the boxes of your own detector. What is unknown goes to the inbox, for an operator.

python examples/own_detector.py my-robot 0    # a webcam's index, or a video
"""

import sys

import cv2

from owcl_stream import Pipeline


def detect(frame):
    """The boxes of colourful things on a plain table. Put your own model here."""
    saturation = cv2.cvtColor(frame, cv2.COLOR_RGB2HSV)[..., 1]
    _, mask = cv2.threshold(saturation, 100, 255, cv2.THRESH_BINARY)
    _, _, blobs, _ = cv2.connectedComponentsWithStats(mask)
    return [(x, y, x + w, y + h) for x, y, w, h, area in blobs[1:] if area > 400]


state, source = sys.argv[1:]
camera = cv2.VideoCapture(int(source) if source.isdecimal() else source)

with Pipeline(state) as pipeline:
    print("teach at", pipeline.console_url, flush=True)
    while (bgr := camera.read()[1]) is not None:
        frame = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        for event in pipeline.classify(frame, boxes=detect(frame)).events:
            print(event.kind, event.object.steady_label or "unknown", event.object.box, flush=True)
