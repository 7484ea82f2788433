"""A tiny OWL-ViT with random weights, as a checkpoint of transformers."""

import torch
import transformers


def save_owlvit(folder):
    torch.manual_seed(0)
    layers = {"hidden_size": 16, "intermediate_size": 16}
    layers |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    vision = layers | {"image_size": 64, "patch_size": 8}
    config = transformers.OwlViTConfig(text_config=layers, vision_config=vision, projection_dim=16)
    model = transformers.OwlViTForObjectDetection(config)
    for name, parameter in model.named_parameters():
        if "_head." in name:  # the default weights saturate the boxes and the scores
            torch.nn.init.normal_(parameter, std=0.2)
    model.box_head.dense2.bias.data[2:] += 1.5  # so that boxes overlap
    model.class_head.logit_shift.bias.data -= 0.6  # so that some are below the threshold
    model.save_pretrained(folder)
    transformers.OwlViTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return folder
