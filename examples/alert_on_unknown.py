"""Raise an alert, with a picture, whenever something that was never taught comes into view.

owcl run --source 0 --state my-robot &
python examples/alert_on_unknown.py my-robot alerts/
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

from owcl_stream import Client

state, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir(exist_ok=True)
client = Client(state)
client.wait_until_ready()

for event in client.events():
    found, before = event.object, event.previous
    was_unknown = before is not None and before.steady_status == "unknown"
    if event.kind != "left" and found.steady_status == "unknown" and not was_unknown:
        picture = Image.fromarray(client.picture(event))
        ImageDraw.Draw(picture).rectangle(found.box, outline="red", width=3)
        picture.save(file := folder / f"{found.sighting}.jpg")
        print(f"unknown object in {file}; name it: owcl label {found.sighting} NAME", flush=True)
