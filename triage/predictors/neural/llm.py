"""A prompted language model, in this process or behind a server."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from triage.config.shipped import shipped
from triage.errors import InputError
from triage.predictors.neural.answers import Backend, Response, read_answer
from triage.predictors.neural.cache import answer_cache, fingerprint
from triage.predictors.neural.options import LanguageModelOptions, is_address
from triage.predictors.neural.pretrained import Pretrained
from triage.predictors.neural.progress import Progress
from triage.predictors.neural.prompts import Messages, Prompter
from triage.predictors.neural.server import Server
from triage.predictors.neural.trust import PretrainedPredictor, named_in_this_process
from triage.predictors.protocol import Inputs, Prediction, Training

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
log = logging.getLogger(__name__)


class Saved(BaseModel):
    prompter: Prompter
    facts: dict[str, str]


class LanguageModel(PretrainedPredictor):
    Options = LanguageModelOptions

    @property
    def can_use_gpu(self) -> bool:
        return super().can_use_gpu and not self.options.server

    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        templates = [*(file.stem for file in (shipped("configs") / "prompts").glob("*.yaml")), *self.trusted]
        name = Path(self.options.prompt).name
        if (prompt := next((place for place in templates if Path(place).name == name), None)) is None:
            raise InputError(f'This run needs the prompt template "{name}". Name it with --trust FILE.')
        if self.options.server:
            return {"prompt": prompt, "cache": False, "server": _choose_address(provenance, self.trusted)}
        return {"prompt": prompt, "cache": False} | Pretrained.pinned(provenance, self.trusted, self.options.device)

    def fit(self, training: Training) -> None:
        options = self.options
        prompter = Prompter.from_template(options.prompt, options.mode, fields=options.fields, scale=self.scale)
        prompter = prompter.with_examples(training.train, options.examples, training.seed)
        named_in_this_process.add(options.prompt)
        if options.server:
            named_in_this_process.add(options.server)
            self.backend: Backend = Server(options.server, options, prompter.labels)
        else:
            source = Pretrained.find(options.model or SMALL_MODEL, options.revision)
            from triage.predictors.neural.hardware import FastPath
            from triage.predictors.neural.in_process import InProcess

            path = FastPath.choose(options.precision, options.device)
            self.backend = InProcess(source, path, prompter, options.context)
        self.saved = Saved(prompter=prompter, facts=self.backend.facts)

    def predict(self, inputs: Inputs) -> Prediction:
        prompter = self.saved.prompter
        prompts = [prompter.messages(record) for record in prompter.records(inputs)]
        responses, reused = self._responses(prompts)
        answers = [read_answer(response, prompter.mode, prompter.labels) for response in responses]
        exchanges = [
            {"record_id": record, "prompt": prompter.wording.version, "messages": messages}
            | {"response": response, "failure": answer.failure}
            for record, messages, response, answer in zip(inputs.ids, prompts, responses, answers, strict=True)
        ]
        failures = [answer.failure for answer in answers]
        counts = {
            f"records deferred ({reason})": failures.count(reason) for reason in dict.fromkeys(failures) if reason
        }
        counts["answers taken from the cache"] = reused
        counts["answers with a grade outside the server's top list"] = sum(answer.bounded for answer in answers)
        return Prediction(np.array([answer.logits for answer in answers]), failures, exchanges, counts)

    def save(self, folder: Path) -> None:
        (folder / "llm.json").write_text(self.saved.model_dump_json(), encoding="utf-8")

    def load(self, folder: Path) -> None:
        self.saved = saved = Saved.model_validate_json((folder / "llm.json").read_bytes())
        facts = saved.facts
        if self.options.server:
            self.backend = Server(_choose_address(facts, self.trusted), self.options, saved.prompter.labels)
            _require_same_model(facts, self.backend.facts)
        else:
            source = Pretrained.find_again(facts["model"], facts["revision"], self.trusted)
            from triage.predictors.neural.hardware import FastPath
            from triage.predictors.neural.in_process import InProcess

            path = FastPath.resume(facts["precision"], facts["kernels"], self.options.device)
            self.backend = InProcess(source, path, saved.prompter, self.options.context)

    def provenance(self) -> dict[str, Any]:
        wording = self.saved.prompter.wording
        prompt = {"prompt": wording.version, "prompt_sha256": fingerprint(wording.model_dump())}
        return self.saved.facts | prompt | {"back_end": "server" if self.options.server else "transformers"}

    def _responses(self, prompts: list[Messages]) -> tuple[list[Response], int]:
        """Each prompt's response, and how many came from the cache. Equal prompts are asked once."""
        keys = [fingerprint(self.backend.identity, self.options.mode, messages) for messages in prompts]
        with answer_cache(lasting=self.options.cache) as cache:
            known = {key: response for key in set(keys) if (response := cache.get(key))}
            reused = sum(key in known for key in keys)
            asked = {key: messages for key, messages in zip(keys, prompts, strict=True) if key not in known}
            order, progress = list(asked), Progress("Asking the language model", len(asked))
            for position, response in self.backend.answer(list(asked.values())):
                known[order[position]] = response
                if "failure" not in response:  # Another attempt, or a wider window, may do better.
                    cache.put(order[position], response)
                progress.advance()
        return [known[key] for key in keys], reused


def _require_same_model(calibrated: Mapping[str, str], found: Mapping[str, str]) -> None:
    keys = [key for key in ("model", "revision", "weights") if key in calibrated]
    if any(calibrated[key] != found.get(key) for key in keys):
        before, now = (", ".join(facts.get(key, "not reported") for key in keys[1:]) for facts in (calibrated, found))
        raise InputError(
            f"This run was calibrated on {calibrated['model']} ({before}), but the server now holds "
            f"{found['model']} ({now}). Serve the same model, or make a new run."
        )
    if "weights" in found and "weights" not in calibrated:
        log.warning("Warning: this run did not record the weights of %s, so a change goes unseen.", found["model"])


def _choose_address(facts: Mapping[str, str], trusted: Collection[str]) -> str:
    """Only ever one that the caller named: the run's own if it is among them, or else the only one."""
    addresses = [place for place in trusted if is_address(place)]
    addresses = [address for address in addresses if fingerprint(address) == facts["address_sha256"]] or addresses
    if len(addresses) != 1:
        raise InputError(
            f"This run sends narratives to a server that holds {facts['model']}. "
            "To allow that, name its one address, as in --trust http://127.0.0.1:8080/v1"
        )
    return addresses[0]
