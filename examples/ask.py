"""Asks a Qwen3-VL about a picture or a video. The language model runs here, and its tower in a fovea server.

fovea serve --model Qwen/Qwen3-VL-2B-Instruct &
python ask.py Qwen/Qwen3-VL-2B-Instruct photo.jpg "What is this?"
"""

import argparse

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

import fovea
from fovea.transformers import RemoteTower


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("question")
    parser.add_argument("--server", default="tcp://127.0.0.1:5555")
    parser.add_argument("--max-new-tokens", type=int, default=128)
    args = parser.parse_args()

    processor = AutoProcessor.from_pretrained(args.model)
    model = AutoModelForImageTextToText.from_pretrained(args.model)
    with fovea.Client(args.server) as client:
        tower = RemoteTower(model, processor.tokenizer, client)
        model.to("cuda" if torch.cuda.is_available() else "cpu")  # RemoteTower has removed the tower

        embedding = client.embed(args.file, output="tokens")
        kind = "image" if embedding.timestamps is None else "video"
        messages = [{"role": "user", "content": [{"type": kind}, {"type": "text", "text": args.question}]}]
        prompt = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        images, videos = ([embedding], []) if kind == "image" else ([], [embedding])
        inputs = tower.inputs(prompt, images, videos)
    output = model.generate(**inputs, max_new_tokens=args.max_new_tokens)
    print(processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))


if __name__ == "__main__":
    main()
