"""Wait until a taught thing is in view, and say where to grasp it.

owcl run --source 0 --state my-robot &
python examples/pick_named_thing.py my-robot mug
"""

import sys

from owcl_stream import Client, OwclError

state, label = sys.argv[1:]
client = Client(state)
try:
    client.wait_until_ready()
    event = client.wait_for(label, timeout_s=30)
except OwclError as error:  # it was not seen, or the camera has failed
    sys.exit(f"nothing to pick: {error}")

x0, y0, x1, y1 = event.object.box
print(f"pick the {label} at x={(x0 + x1) / 2:.0f}, y={(y0 + y1) / 2:.0f}")  # move your arm here
