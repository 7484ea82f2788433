"""Cropping a data set's photos as the robot does."""

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.examples import Mode
from owcl_stream.perception.crops import crop
from owcl_stream.perception.photo import PhotoCropper
from owcl_stream.runtime.bundle import Bundle


def whole_frame_mode(bundle: Bundle) -> Mode:
    return "padded" if bundle.finder else "centre"


def model_input(image: Image, cropper: PhotoCropper) -> Image:
    return crop(cropper.crop(image).crop, cropper.size)
