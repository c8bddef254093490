"""The models of one language pair's config: what each is derived from and is scored on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nmtflow.config.commands import CommandConfig
from nmtflow.config.derived_models import PRETRAINED_EPOCHS, AdaptedModelConfig, FineTuningConfig
from nmtflow.config.experiment import CHECKPOINT_ENSEMBLE_SUFFIX
from nmtflow.config.model import ModelConfig, TeacherConfig
from nmtflow.pipeline.data_catalog import CorpusGroup, DataCatalog, dump_settings
from nmtflow.pipeline.model_info import (
    ModelInfo,
    TrainingData,
    VocabularySource,
    check_ensemble_members,
)
from nmtflow.utils.errors import UserError

OTHER_TASK_SECTIONS = ("reverse", "post_editors")
"""Their models do not translate in the pair's direction."""


class ModelCatalog:
    """Raises UserError if the config's models refer to each other in a way that cannot work."""

    def __init__(self, data: DataCatalog) -> None:
        self._data, self._settings = data, data.settings
        self.config_paths = data.settings.get_model_config_paths()
        """By name: the published models. `models` also has pruning probes and baselines."""
        self.models: dict[str, ModelInfo] = {}
        self.vocabularies: dict[str, VocabularySource] = {}
        """By suffix."""
        self.translated_corpora: dict[str, str] = {}
        """A, B, F and `drafts@<model>`, and the model that translates each."""
        self._companions: dict[str, list[str]] = {name: [] for name in self.config_paths}
        self._pending: list[str] = []
        for name in self.config_paths:
            self._resolve_model(name)
        self.models = {
            name: self.models[name]
            for owner, companions in self._companions.items()
            for name in [*companions, owner]
        }

    def get_baseline(self, name: str) -> str | None:
        """Return the model that this one is tested against for significance."""
        model = self.models[name]
        if model.parent or model.kind in ("baseline", "reverse", "teacher"):
            return model.parent
        teacher = self._settings.distill.teacher
        is_distilled = teacher in self.translated_corpora.values() and "A" in model.data_label
        return teacher if is_distilled and self.models[teacher].is_from_huggingface else "teacher"

    def _resolve_model(self, name: str) -> ModelInfo:
        if name not in self.models:
            describe_model = {
                "teacher": self._describe_teacher,
                "reverse": self._describe_reverse,
                "students": self._describe_student,
                "checkpoints": self._describe_checkpoints,
                "ensembles": self._describe_ensemble,
                "pruned": self._describe_pruned,
                "adapted": self._describe_adapted,
                "quantized": self._describe_quantized,
                "fused": self._describe_fused,
                "post_editors": self._describe_post_editor,
            }[self.config_paths[name].partition(".")[0]]
            self._pending.append(name)
            model = self.models[name] = describe_model(name)
            self._pending.pop()
            if data := model.training_data:
                self.vocabularies[data.vocabulary.suffix] = data.vocabulary
        return self.models[name]

    def _resolve_reference(self, name: str, config_path: str) -> ModelInfo:
        """Return the model that the setting at `config_path` names."""
        valid_names = [
            name
            for name, path in self.config_paths.items()
            if path.partition(".")[0] not in OTHER_TASK_SECTIONS
        ]
        with self._data.prefix_errors(config_path):
            if name not in valid_names:
                raise UserError(
                    f"{name} is not one of the pair's models: {', '.join(valid_names)}."
                )
            if name in self._pending:
                cycle = " needs ".join([*self._pending[self._pending.index(name) :], name])
                raise UserError(f"{cycle}. A teacher's models must not be trained on A.")
        return self._resolve_model(name)

    def _resolve_trainable(self, name: str, config_path: str) -> tuple[ModelInfo, TrainingData]:
        model = self._resolve_reference(name, config_path)
        with self._data.prefix_errors(config_path):
            if not model.training_data or model.is_from_huggingface:
                raise UserError(
                    f"{name} is an ensemble, a command, fused or from Hugging Face. "
                    "Name a single model."
                )
        return model, model.training_data

    def _add_companion(self, owner: str, name: str, model: ModelInfo) -> None:
        if name in self.config_paths:
            raise UserError(
                f"{self.config_paths[owner]} generates a model named {name!r}, which "
                f"{self.config_paths[name]} already defines. Rename {self.config_paths[name]}."
            )
        self._companions[owner].append(name)
        self.models[name] = model

    def _select_data(self, name: str, settings: ModelConfig, data_label: str) -> TrainingData:
        corpora = data_label.split("+")
        if "A" in corpora and self._settings.forward_translate:
            corpora.append("F")
        for corpus in corpora:
            if corpus == "B":
                with self._data.prefix_errors(f"{self.config_paths[name]}.data"):
                    if not self._settings.back_translate:
                        raise UserError("B needs target-language text under back_translate.")
                self.translated_corpora[corpus] = "reverse"
            elif corpus != "R":
                self.translated_corpora[corpus] = self._settings.distill.teacher
                self._resolve_reference(self._settings.distill.teacher, "distill.teacher")
        vocabulary = VocabularySource(settings.get_vocabulary_config())
        return TrainingData({name: name for name in corpora}, vocabulary, self._data.dev_set)

    def _describe_trained(
        self, kind: str, settings: ModelConfig | FineTuningConfig, data: TrainingData
    ) -> ModelInfo:
        data_label = "+".join(data.corpora)
        return ModelInfo(kind, "train", data_label, self._data.test_sets, None, settings, data)

    def _describe_trained_or_adopted(
        self, name: str, settings: TeacherConfig, data: TrainingData
    ) -> ModelInfo:
        if not settings.is_pretrained():
            return self._describe_trained(name, settings, data)
        if settings.command:
            test_sets, facts = self._data.test_sets, {"external": True}
            return ModelInfo(name, None, "command", test_sets, facts=facts, command=settings)
        data_label = settings.huggingface or "existing"
        model = ModelInfo(name, "adopt", data_label, self._data.test_sets)
        if settings.folder:
            directory = Path(settings.folder)
            if (directory / "model.json").is_file():
                data = replace(data, vocabulary=VocabularySource(adopted_model=name))
                is_single_model = (directory / "text.json").is_file()
                return replace(model, training_data=data) if is_single_model else model
            with self._data.prefix_errors(f"{name}.folder"):
                if not (directory / "config.json").is_file():
                    raise UserError(
                        f"{directory} has no model.json, nor Hugging Face's config.json."
                    )
        options = dump_settings(settings, include={"prompt", "codes"})
        languages = self._data.get_text_settings(data.reference)[0]
        return replace(model, huggingface=options | {"languages": list(languages)})

    def _describe_teacher(self, name: str) -> ModelInfo:
        teacher = self._settings.teacher
        default_data = (
            "R+B" if self._settings.back_translate and not teacher.is_pretrained() else "R"
        )
        data = self._select_data(name, teacher, teacher.data or default_data)
        return self._describe_trained_or_adopted(name, teacher, data)

    def _describe_reverse(self, name: str) -> ModelInfo:
        cleared = ("folder", "huggingface", "prompt", "codes", "embeddings", "checkpoints")
        update = dict.fromkeys([*cleared, *CommandConfig.model_fields])
        like_teacher = self._settings.teacher.model_copy(update=update)
        settings = self._settings.reverse or like_teacher
        vocabulary = VocabularySource(settings.get_vocabulary_config())
        data = TrainingData({"R": "R@reverse"}, vocabulary, "dev@reverse", "R@reverse")
        return replace(
            self._describe_trained_or_adopted(name, settings, data),
            test_sets={f"{test}-reversed": f"test.{test}@reverse" for test in self._data.test_sets},
            facts={"language": self._data.languages[0]},
        )

    def _describe_student(self, name: str) -> ModelInfo:
        student = self._settings.students[name]
        data = self._select_data(name, student, student.data)
        if student.initialize_from:
            config_path = f"students.{name}.initialize_from"
            initial, initial_data = self._resolve_trainable(student.initialize_from, config_path)
            while initial.parent and not isinstance(initial.settings, ModelConfig):
                initial = self.models[initial.parent]
            with self._data.prefix_errors(config_path):
                if initial_data.vocabulary != data.vocabulary:
                    raise UserError(
                        f"{student.initialize_from} has another vocabulary than {name}."
                    )
                assert isinstance(initial.settings, ModelConfig)
                student.check_initial_architecture(initial.settings)
        return self._describe_trained("student", student, data)

    def _describe_checkpoints(self, name: str) -> ModelInfo:
        parent = name.removesuffix(CHECKPOINT_ENSEMBLE_SUFFIX)
        self._resolve_reference(parent, self.config_paths[parent])
        data_label = f"checkpoints of {parent}"
        return ModelInfo("ensemble", "train", data_label, self._data.test_sets, parent)

    def _describe_ensemble(self, name: str) -> ModelInfo:
        config_path, names = self.config_paths[name], self._settings.ensembles[name]
        members = {member: self._resolve_reference(member, config_path) for member in names}
        with self._data.prefix_errors(config_path):
            if len(members) < len(names):
                raise UserError(f"it names {max(names, key=names.count)} twice.")
            check_ensemble_members(members)
        return ModelInfo("ensemble", "ensemble", " + ".join(names), self._data.test_sets, names[0])

    def _describe_pruned(self, name: str) -> ModelInfo:
        settings = self._settings.pruned[name]
        parent, data = self._resolve_trainable(settings.model, f"pruned.{name}.model")

        def describe_pruning(fraction: float) -> ModelInfo:
            facts = {"pruned": fraction, "retrained": False}
            data_label, test_sets = parent.data_label, parent.test_sets
            return ModelInfo(
                "pruned", "prune", data_label, test_sets, settings.model, None, data, facts=facts
            )

        for fraction in sorted(settings.curve):
            probe_name = f"{settings.model}-pruned{100 * fraction:g}"
            self._add_companion(name, probe_name, describe_pruning(fraction))
        if not settings.epochs and not settings.steps:
            return describe_pruning(settings.share)
        return replace(
            self._describe_trained("pruned", settings, data),
            test_sets=parent.test_sets,
            parent=settings.model,
            facts={"pruned": settings.share, "retrained": True},
        )

    def _describe_adapted(self, name: str) -> ModelInfo:
        settings, config_path, catalog = self._settings.adapted[name], f"adapted.{name}", self._data
        parent = self._resolve_reference(settings.model, f"{config_path}.model")
        if parent.is_from_huggingface:
            settings = settings.apply_defaults(epochs=PRETRAINED_EPOCHS, generic=0.0)
        else:
            self._resolve_trainable(settings.model, f"{config_path}.model")
        if not settings.corpora:
            settings = settings.apply_defaults(generic=0.0)
        test_sets = catalog.add_test_sets(f"{config_path}.test", settings.test)
        data = self._select_adaptation_data(name, settings, parent, list(test_sets.values()))
        self.models[settings.model] = replace(parent, test_sets=parent.test_sets | test_sets)
        model = self._describe_trained("adapted", settings, data)
        return replace(
            model,
            data_label=model.data_label if settings.corpora else "R",
            test_sets=test_sets | catalog.test_sets,
            parent=settings.model,
        )

    def _select_adaptation_data(
        self, name: str, settings: AdaptedModelConfig, parent: ModelInfo, test_sets: list[str]
    ) -> TrainingData:
        config_path, catalog = f"adapted.{name}", self._data
        parent_data = parent.training_data or TrainingData({}, VocabularySource(), None)
        dev_set = catalog.add_dataset(f"{config_path}.dev", settings.dev)
        domain_sets = [*filter(None, [dev_set]), *test_sets]
        corpora = {"domain": f"domain@{config_path}" if settings.corpora else "R"}
        if settings.corpora:
            held_out_sets = [*catalog.held_out_sets, *domain_sets]
            catalog.add_group(
                CorpusGroup(
                    corpora["domain"],
                    f"{config_path}.corpora",
                    settings.corpora,
                    catalog.languages,
                    held_out_sets,
                )
            )
        if settings.generic:
            earlier = (corpus for role, corpus in parent_data.corpora.items() if role != "domain")
            corpora["generic"] = next(earlier, "R")
        job_settings: dict[str, Any] = {"generic": settings.generic}
        if parent.is_from_huggingface:
            job_settings["pretrained"] = parent.huggingface or {"languages": [*catalog.languages]}
            job_settings["lora_rank"] = settings.lora_rank
        elif settings.lora_rank:
            with catalog.prefix_errors(f"{config_path}.lora_rank"):
                raise UserError(f"it requires a Hugging Face model, which {settings.model} is not.")
        vocabulary = parent_data.vocabulary
        if settings.embeddings:
            with catalog.prefix_errors(f"{config_path}.embeddings"):
                units = vocabulary.units
                if parent.is_from_huggingface or (units and units.vocabulary != "words"):
                    raise UserError(
                        f"it requires a model with `vocabulary: words`; {settings.model} has "
                        "`vocabulary: subwords`."
                    )
            vocabulary = VocabularySource(None, vocabulary.adopted_model, name)
        dev_set = dev_set if settings.corpora else catalog.dev_set
        excluded_sets = domain_sets if settings.generic else []
        return TrainingData(corpora, vocabulary, dev_set, "R", job_settings, excluded_sets)

    def _describe_quantized(self, name: str) -> ModelInfo:
        parent_name = self._settings.quantized[name]
        parent, data = self._resolve_trainable(parent_name, f"quantized.{name}")
        return ModelInfo(
            "quantized", "quantize", parent.data_label, parent.test_sets, parent_name, None, data
        )

    def _describe_fused(self, name: str) -> ModelInfo:
        settings, catalog = self._settings.fused[name], self._data
        parent = self._resolve_reference(settings.model, f"fused.{name}.model")
        with catalog.prefix_errors(f"fused.{name}.model"):
            if parent.kind == "fused" or parent.is_from_huggingface:
                raise UserError(f"{settings.model} is fused already, or from Hugging Face.")
        dev_set = catalog.add_dataset(f"fused.{name}.dev", settings.dev) or catalog.dev_set
        held_out_sets = dict.fromkeys([*catalog.held_out_sets, dev_set, *parent.test_sets.values()])
        catalog.add_text(f"fused.{name}.text", settings.text, 1, list(held_out_sets))
        return ModelInfo("fused", "fuse", parent.data_label, parent.test_sets, settings.model)

    def _describe_post_editor(self, name: str) -> ModelInfo:
        editor, baseline = self._settings.post_editors[name], f"{name}-unedited"
        if editor.drafts_by:
            self._resolve_reference(editor.drafts_by, f"post_editors.{name}")
            self.translated_corpora[f"drafts@{editor.drafts_by}"] = editor.drafts_by
        test_names = self._data.test_sets if editor.drafts_by else sorted(editor.test)
        test_sets = {test: f"{name}@test.{test}" for test in test_names}
        drafts_label = f"drafts by {editor.drafts_by or 'another system'}"
        self._add_companion(name, baseline, ModelInfo("baseline", None, drafts_label, test_sets))
        corpus, vocabulary = f"R@{name}", VocabularySource(editor.get_vocabulary_config())
        data = TrainingData({"R": corpus}, vocabulary, f"{name}@dev", corpus, {"split": False})
        facts = {"multi_source": editor.multi_source}
        return ModelInfo(
            "post-editor", "gate", "post-edits", test_sets, baseline, editor, data, None, facts
        )
