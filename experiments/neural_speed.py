"""The neural fast paths beside plain transformers, on distinct CISS narratives, in one process.

python experiments/neural_speed.py scoring|tuning|llm [RECORDS] [--avx2]

With --avx2, torch, oneDNN and MKL are held to AVX2, as on a CPU without bfloat16. ONNX Runtime has no such switch, so
on a newer CPU that flatters the integer path: measure that on a CPU that has only AVX2.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

if "--avx2" in sys.argv:  # The libraries read these as they load.
    sys.argv.remove("--avx2")
    os.environ |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

import numpy as np
import polars as pl
import torch
import transformers
from timing import data_file

from triage.config.loading import load_config
from triage.data.reader import read_table
from triage.data.records import labelled_records, model_fields
from triage.data.roles import plan_records
from triage.leakage.control import fit_control
from triage.predictors.neural.devices import has_bfloat16
from triage.predictors.neural.encoder import Encoder
from triage.predictors.neural.llm import SMALL_MODEL, LanguageModel
from triage.predictors.neural.options import EncoderOptions, LanguageModelOptions
from triage.predictors.neural.prompts import Prompter
from triage.predictors.protocol import Examples, Inputs, Training
from triage.probability import log_softmax
from triage.runs.screening import screen
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_indices

DISTILBERT = EncoderOptions().model
HAS_BFLOAT16 = has_bfloat16("cpu")
EMULATED_RECORDS = 2


def ciss(*sizes: int) -> list[Examples]:
    """Disjoint samples from 2017 to 2020, with outcome terms masked."""
    table = read_table(data_file("ciss_2017_2021.csv")).filter(pl.col("year").cast(int) < 2021)
    config = plan_records(table, load_config("ciss"))[0]
    records = labelled_records(table, config, "CISS").filter(pl.col("set_aside").is_null())
    records = records.unique("narrative", keep="first", maintain_order=True).sample(fraction=1, shuffle=True, seed=0)
    control = fit_control(
        "masked", records["narrative"], level_indices(records["truth"], DEFAULT_SCALE), config.leakage
    )
    fields = screen(records, config).fields
    parts = [records.slice(start, size) for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False)]
    return [
        Examples(
            Inputs(part["record_id"], model_fields(part, config.data, fields), control.apply(part["narrative"])),
            level_indices(part["truth"], DEFAULT_SCALE),
            np.ones(len(part)),
        )
        for part in parts
    ]


def first(inputs: Inputs, count: int, start: int = 0) -> Inputs:
    rows = slice(start, start + count)
    return Inputs(inputs.ids[rows], inputs.fields[rows], inputs.narrative[rows])


def log_loss(logits: np.ndarray, truth: np.ndarray) -> float:
    return float(-log_softmax(logits)[np.arange(len(truth)), truth].mean())


@contextmanager
def stopwatch(name: str, seconds: dict[str, float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def race(contenders: dict[str, Callable[[Inputs], object]], inputs: Inputs, rounds: int) -> None:
    """Records a second. Contenders take turns on the same records, so a drifting clock speed treats all alike."""
    size, seconds = len(inputs) // rounds, dict.fromkeys(contenders, 0.0)
    for contender in contenders.values():
        contender(first(inputs, 1))
    for turn in range(rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender(first(inputs, size, turn * size))
            seconds[name] += time.perf_counter() - start
    ours = next(iter(seconds.values()))
    for name, taken in seconds.items():
        print(f"{name:44} {size * rounds / taken:7.1f} records/s   ours is {taken / ours:.2f}x")


def print_peak(name: str) -> None:
    print(f"Peak memory, {name}: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


def tuning(records: int = 80) -> None:
    """One epoch of the same layers in the same number of steps, from loading the model to the validation pass."""
    train, validation, test = ciss(records, records // 16, records // 4)
    # Both sides end with a float model, so the few seconds that `auto` spends on trying int8 are left out.
    options = EncoderOptions(epochs=1, device="cpu", precision="bfloat16" if HAS_BFLOAT16 else "float32")
    seconds, losses = dict[str, float](), {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILBERT)
    _ = transformers.DistilBertModel, transformers.Trainer  # Imports are timed for neither side.
    with stopwatch("ours", seconds):
        (ours := Encoder(options)).fit(Training(train, validation))
    losses["ours"] = log_loss(ours.predict(test.inputs).logits, test.truth)
    print_peak("ours")

    def rows(examples: Examples) -> list[dict[str, Any]]:
        pairs = zip(examples.inputs.narrative, examples.truth, strict=True)
        return [dict(tokenizer(text, truncation=True), label=int(label)) for text, label in pairs]

    def trainer(folder: str, records: int, mixed: bool) -> Any:
        transformers.set_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT, num_labels=3)
        model.get_input_embeddings().requires_grad_(False)
        arguments = transformers.TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=options.batch_size,
            learning_rate=options.learning_rate,
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
            bf16=mixed,
            use_cpu=True,
        )
        # It pads to the longest narrative of each batch, which is kinder to it than the longest of all.
        return transformers.Trainer(model, arguments, train_dataset=rows(train)[:records], processing_class=tokenizer)

    for name in ["Trainer", "Trainer in bfloat16"] if HAS_BFLOAT16 else ["Trainer"]:
        with stopwatch(name, seconds), tempfile.TemporaryDirectory() as folder:
            (rival := trainer(folder, records, mixed=name != "Trainer")).train()
            rival.predict(rows(validation))
        model = rival.model.eval()
        with torch.inference_mode():
            logits = [model(torch.tensor([row["input_ids"]])).logits[0].float().numpy() for row in rows(test)]
        losses[name] = log_loss(np.array(logits), test.truth)
    for name, taken in seconds.items():
        print(f"{name:20} {taken:6.1f} s   log loss {losses[name]:.4f}   ours is {taken / seconds['ours']:.2f}x")
    if not HAS_BFLOAT16:  # Mixed precision is then emulated, and so slow that one small step shows it.
        with tempfile.TemporaryDirectory() as folder:
            taken = trainer(folder, EMULATED_RECORDS, mixed=True).train().metrics["train_runtime"]
        print(f"Trainer in emulated bfloat16: {taken:.1f} s for one step of {EMULATED_RECORDS} records")


def scoring(records: int = 160) -> None:
    """Time does not depend on the weights, so the encoder is barely trained. neural_runtimes.py measures quality."""
    train, test = ciss(16, records)
    contenders: dict[str, Callable[[Inputs], object]] = {}
    for precision in ["auto", "bfloat16"] if HAS_BFLOAT16 else ["auto"]:
        options = EncoderOptions(epochs=1, layers=1, device="cpu", precision=precision)
        (ours := Encoder(options)).fit(Training(train, train))
        contenders[f"ours, {ours.path.precision}"] = ours.predict
        if precision == "auto":
            ours.predict(test.inputs)
            print_peak("ours")

    def classify(pipeline: Any, size: int, order: Callable, inputs: Inputs) -> object:
        return pipeline(order(inputs.narrative.to_list()), batch_size=size, truncation=True, top_k=None)

    # Sorting is no setting of `pipeline`, but it is what a careful user would add.
    uses = {"singly": (1, list), "batches of 2": (2, list)}
    uses |= {f"sorted, batches of {size}": (size, partial(sorted, key=len)) for size in (4, 8, 16)}
    for dtype in ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]:
        pipeline = transformers.pipeline("text-classification", DISTILBERT, dtype=dtype, device="cpu")
        contenders |= {f"pipeline, {dtype}, {name}": partial(classify, pipeline, *use) for name, use in uses.items()}
    race(contenders, test.inputs, rounds=1)


def llm(records: int = 64) -> None:
    """The rivals load the model as transformers does by default, and stop as soon as an answer could be whole."""
    train, test = ciss(16, records)
    (ours := LanguageModel(LanguageModelOptions(cache=False))).fit(Training(train, train))
    ours.predict(first(test.inputs, 4))
    print_peak("ours")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL)

    def generate(prompter: Prompter, answer: str, inputs: Inputs) -> None:
        length = len(tokenizer.encode(answer)) + 1  # And the token that ends the turn.
        for record in prompter.records(inputs):
            prompt = tokenizer.apply_chat_template(
                prompter.messages(record), add_generation_prompt=True, return_tensors="pt"
            )
            model.generate(**prompt, do_sample=False, max_new_tokens=length)

    answers = {"json": '{"severity": "BC", "confidence": 0.8}', "likelihood": "KA"}
    rivals = {
        f"generating {answer}": partial(generate, ours.saved.prompter.model_copy(update={"mode": mode}), answer)
        for mode, answer in answers.items()
    }
    print(f"Ours runs in {ours.provenance()['precision']}, the rivals in {model.dtype}.")
    race({"ours": ours.predict, **rivals}, test.inputs, rounds=4)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as os.environ["TRIAGE_CACHE_DIR"]:
        {"tuning": tuning, "scoring": scoring, "llm": llm}[sys.argv[1]](*map(int, sys.argv[2:]))
