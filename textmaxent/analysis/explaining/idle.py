"""Finds the likely reason why an entry of a template never fires, by trying its parts and near variants."""

from dataclasses import replace

from textmaxent.base.examples import Examples
from textmaxent.features.attributes import Atom, Role
from textmaxent.features.extraction import assemble, count_firings
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.syntax import EITHER, IGNORE_CASE
from textmaxent.templates.template import Entry


def why_idle(extractor: FeatureExtractor, examples: Examples, entry: str) -> str:
    rule = next(rule for rule in extractor.plan.rules if rule.entry == entry)
    return _Trials(extractor, examples, entry).why_not(rule.atoms + rule.conditions)


class _Trials:
    """Tries other expressions in the place of one entry."""

    def __init__(self, extractor: FeatureExtractor, examples: Examples, entry: str) -> None:
        self.extractor, self.examples = extractor, examples
        self.source = extractor.template.features[entry].source

    def fires(self, expression: object, patterns: dict[str, str] | None = None) -> bool:
        given = self.extractor.template
        # The other entries stay, because a template is refused if nothing reads its encoder or its columns.
        features = given.features | {"\0tried": Entry(of=str(expression), source=self.source)}
        template = given.model_copy(
            update={"features": features, "patterns": given.patterns | (patterns or {})}
        )
        tried = FeatureExtractor(template, self.extractor.schema, self.extractor.encoder)
        tried = tried.with_fitted(states=self.extractor.states)
        program = assemble(
            tried.plan, [n for n, rule in enumerate(tried.plan.rules) if rule.entry == "\0tried"]
        )
        tables = map(tried.table_maker.table, tried.table_maker.batches(self.examples))
        return any(count_firings(program, tried.completed(table)) for table in tables)

    def why_not(self, atoms: tuple[Atom, ...]) -> str:
        atoms = tuple(atom for atom in atoms if not atom.is_history)
        for atom in atoms:
            is_field = atom.attribute.name == "field"
            if not (any(self.examples.inputs[atom.attribute.subject]) if is_field else self.fires(atom)):
                return self._why_not_alone(atom)
        reason = "Each part fires somewhere, but never all at once."
        tests = [atom for atom in atoms if atom.role == Role.REQUIRE and atom.attribute.level.has_place]
        apart = " & ".join(f"anywhere({atom.attribute})" for atom in tests)
        if len(tests) > 1 and self.fires(apart):
            reason += f" They must hold at one token. To allow any, write {apart}."
        return reason

    def _why_not_alone(self, atom: Atom) -> str:
        attribute, name, subject = atom.attribute, atom.attribute.name, atom.attribute.subject
        if atom.role == Role.FORBID:
            return f"{attribute} holds everywhere, so {atom} never does."
        if atom.offset and self.fires(replace(atom, offset=0)):
            return f"{attribute} fires, but never at the offset {atom.offset} from a token."
        if name in ("matches", "text_matches"):
            return self._why_no_match(name, subject)
        if name in ("in", "after") and self.fires(any_case := f"{name}({subject}, {IGNORE_CASE})"):
            return f"The words of {subject!r} occur only in another case. Write {any_case}."
        if name == "in":
            return f"No word or phrase of {subject!r} occurs in the data."
        if name in ("field", "column"):
            return f"The column {subject!r} is empty."
        if attribute.operand and not attribute.kind.compares:
            return self.why_not(attribute.operand[:1] if name == EITHER else attribute.operand)
        return (
            f"{attribute} never holds in this data."
            if attribute.is_test
            else f"{attribute} never has a value."
        )

    def _why_no_match(self, name: str, subject: str) -> str:
        pattern = self.extractor.template.patterns[subject]
        if name == "matches" and self.fires(f"text_matches({subject})"):
            return (
                f"The pattern {subject!r} spans tokens, and matches sees one. Write text_matches({subject})."
            )
        if self.fires(f"text_matches({subject})", {subject: f"(?i){pattern}"}):
            return f"The pattern {subject!r} matches only in another case. Start it with (?i)."
        if "(?m" in pattern or "\\n" in pattern:
            return f"The pattern {subject!r} looks for line breaks, but they are read as spaces."
        if "\b" in pattern:
            return f"The pattern {subject!r} holds a backspace. In YAML, write \\b between single quotes."
        if self.extractor.schema.task == "tag":
            return f"The pattern {subject!r} matches nowhere. A tagger puts a space between all tokens."
        return f"The pattern {subject!r} matches nowhere in the data."
