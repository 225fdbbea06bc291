"""The state of a schema registry, under the rules of Confluent's REST API."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

Document = dict[str, Any]

SCHEMA_TYPES = ("AVRO", "JSON", "PROTOBUF")


class RegistryError(Exception):
    """An error response. The first three digits of `code` are the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Reference:
    name: str
    subject: str
    version: int


@dataclass(frozen=True)
class Schema:
    """Equal schemas share one id and one GUID, in every subject."""

    text: str
    schema_type: str
    references: tuple[Reference, ...]
    # The members `ruleSet` and `metadata` as a JSON object, in text so that a Schema is hashable.
    contract: str = "{}"

    @classmethod
    def parse(cls, body: Document) -> Schema:
        schema_type = body.get("schemaType") or "AVRO"
        if not body.get("schema") or schema_type not in SCHEMA_TYPES:
            raise RegistryError(42201, "Invalid schema")
        references = tuple(Reference(**reference) for reference in body.get("references") or ())
        contract = {name: body[name] for name in ("ruleSet", "metadata") if body.get(name)}
        return cls(body["schema"], schema_type, references, json.dumps(contract, sort_keys=True))

    @property
    def guid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(self)))

    def to_document(self) -> Document:
        document: Document = {"schema": self.text, "guid": self.guid}
        # Older registries omit these fields, so clients must handle their absence.
        if self.schema_type != "AVRO":
            document["schemaType"] = self.schema_type
        if self.references:
            document["references"] = [vars(reference) for reference in self.references]
        document.update(json.loads(self.contract))
        return document


@dataclass
class Version:
    subject: str
    number: int
    schema_id: int
    schema: Schema
    deleted: bool = False

    def to_document(self) -> Document:
        identifiers = {"subject": self.subject, "version": self.number, "id": self.schema_id}
        return identifiers | self.schema.to_document()


@dataclass
class Subjects:
    """Every version of every subject.

    Schemas are stored as they were sent: never parsed, normalised or checked for compatibility. A
    soft-deleted version is not listed, but its schema stays readable by id. A schema is deleted
    once all its versions are hard-deleted.
    """

    _versions: list[Version] = field(default_factory=list)
    _ids: dict[Schema, int] = field(default_factory=dict)

    def register(self, subject: str, schema: Schema) -> Version:
        for reference in schema.references:
            try:
                self.get_version(reference.subject, str(reference.version))
            except RegistryError:
                raise RegistryError(42201, f"Invalid schema: no {reference}") from None
        earlier = [version for version in self._versions if version.subject == subject]
        for version in earlier:
            if version.schema == schema and not version.deleted:
                return version
        number = earlier[-1].number + 1 if earlier else 1
        schema_id = self._ids.setdefault(schema, len(self._ids) + 1)
        self._versions.append(Version(subject, number, schema_id, schema))
        return self._versions[-1]

    def list_subjects(self, deleted: bool = False) -> list[str]:
        return sorted({v.subject for v in self._versions if deleted or not v.deleted})

    def list_versions(self, subject: str, deleted: bool = False) -> list[Version]:
        matches = [v for v in self._versions if v.subject == subject and (deleted or not v.deleted)]
        if not matches:
            raise RegistryError(40401, f"Subject '{subject}' not found.")
        return matches

    def get_version(self, subject: str, number: str, deleted: bool = False) -> Version:
        versions = self.list_versions(subject, deleted)
        if number in ("latest", "-1"):
            return versions[-1]
        for version in versions:
            if str(version.number) == number:
                return version
        raise RegistryError(40402, f"Version {number} not found.")

    def lookup(self, subject: str, schema: Schema, deleted: bool = False) -> Version:
        return _require_match(
            [v for v in self.list_versions(subject, deleted) if v.schema == schema]
        )[-1]

    def find_by_id(self, schema_id: str) -> list[Version]:
        return _require_match([v for v in self._versions if str(v.schema_id) == schema_id])

    def find_by_guid(self, guid: str) -> list[Version]:
        return _require_match([v for v in self._versions if v.schema.guid == guid])

    def list_referrers(self, target: Version) -> list[Version]:
        return [
            version
            for version in self._versions
            for reference in version.schema.references
            if (reference.subject, reference.version) == (target.subject, target.number)
            and not version.deleted
        ]

    def delete_subject(self, subject: str, permanent: bool) -> list[int]:
        versions = self.list_versions(subject, deleted=True)
        live = [version for version in versions if not version.deleted]
        if permanent and live:
            raise RegistryError(40405, f"Subject '{subject}' must be soft-deleted first.")
        if not permanent and not live:
            raise RegistryError(40404, f"Subject '{subject}' was soft-deleted.")
        return self._delete_versions(live or versions)

    def delete_version(self, subject: str, number: str, permanent: bool) -> int:
        version = self.get_version(subject, number, deleted=permanent or number.isdigit())
        if permanent and not version.deleted:
            raise RegistryError(40407, f"Version {number} must be soft-deleted first.")
        if not permanent and version.deleted:
            raise RegistryError(40406, f"Version {number} was soft-deleted.")
        return self._delete_versions([version])[0]

    def _delete_versions(self, versions: list[Version]) -> list[int]:
        if any(self.list_referrers(version) for version in versions):
            raise RegistryError(42206, "One or more references exist to the schema.")
        for version in versions:
            if version.deleted:
                self._versions.remove(version)
            version.deleted = True
        return [version.number for version in versions]


def _require_match(versions: list[Version]) -> list[Version]:
    if not versions:
        raise RegistryError(40403, "Schema not found")
    return versions
