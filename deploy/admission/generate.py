#!/usr/bin/env python3
"""Writes the admission policies, as API objects and as files for the API server's staticManifestsDir."""

from __future__ import annotations

import argparse
import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MODE_LABEL = "queuewake.dev/admission"
CLASS_LABEL = "queuewake.dev/workload-class"
EXCEPTION_PREFIX = "exception.queuewake.dev/"
METRICS = ["queue_depth", "oldest_message_age_seconds", "oldest_message_age", "arrival_rate", "processing_rate"]

DATE = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])(T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z)?"
ACCOUNT = "[a-z0-9-]+:[a-z0-9.-]+"
# Strict, so that a misspelt serviceAccounts voids the exception and does not widen it.
EXCEPTION_PATTERN = f"^expires={DATE} owner=[A-Za-z0-9@._/+-]+( serviceAccounts={ACCOUNT}(,{ACCOUNT})*)?$"
EXCEPTION_FORM = "expires=YYYY-MM-DD owner=NAME [serviceAccounts=NAMESPACE:NAME,...]"


@dataclass(frozen=True)
class Rule:
    """One thing that an HPA with minReplicas 0 must satisfy: a CEL expression, and what to do if it is false."""

    name: str
    expression: str
    fix: str


def average_value_only(source: str) -> str:
    """For an External metric the HPA goes by the field that is set, whatever the type says, so both are checked."""
    return (
        f"(!has(m.{source}) ||\n"
        f"    !(m.{source}.metric.name.lowerAscii() in {METRICS}) ||\n"
        f"    m.{source}.target.type == 'AverageValue' && has(dyn(m.{source}.target).averageValue))"
    )


RULES = [
    Rule(
        "scale-up-from-zero",
        "object.spec.?behavior.?scaleUp.?selectPolicy.orValue('Max') != 'Disabled' && (\n"
        "  !object.spec.?behavior.?scaleUp.?policies.hasValue() ||\n"
        "  (object.spec.behavior.scaleUp.?selectPolicy.orValue('Max') == 'Min'\n"
        "    ? object.spec.behavior.scaleUp.policies.all(p, p.type == 'Pods')\n"
        "    : object.spec.behavior.scaleUp.policies.exists(p, p.type == 'Pods')))",
        "cannot leave zero replicas, as scale-up is disabled or limited to a percentage of zero. "
        "In spec.behavior.scaleUp, have a policy of type Pods and set selectPolicy to Max.",
    ),
    Rule(
        "average-value-target",
        "object.spec.?metrics.orValue([]).all(m,\n"
        f"  {average_value_only('external')} &&\n"
        f"  {average_value_only('object')})",
        "has a Value target on a queue metric, which is multiplied by the ready pods and so asks for 0 during a "
        "cold start. Use type: AverageValue with averageValue.",
    ),
    Rule(
        "scale-down-window",
        "object.spec.?behavior.?scaleDown.?stabilizationWindowSeconds.orValue(300) >= 300",
        "would pay a cold start for each short pause in the work. "
        "Set spec.behavior.scaleDown.stabilizationWindowSeconds to 300 or more, or leave it out.",
    ),
    Rule(
        "workload-class",
        f"!(object.metadata.?labels[?'{CLASS_LABEL}'].orValue('').lowerAscii() in ['synchronous', 'critical'])",
        f"is labelled as a synchronous or critical path ({CLASS_LABEL}), which must not wait for a cold start. "
        "Set spec.minReplicas to 1 or more.",
    ),
]


def exception_variables(rule: Rule) -> list[dict[str, str]]:
    """Ends with `flaw`: why the namespace's exception to the rule does not cover this request, or nothing."""
    variables = {
        "exception": f"namespaceObject.metadata.?annotations[?'{EXCEPTION_PREFIX}{rule.name}'].orValue('')",
        "terms": "variables.exception.split(' ').map(term, term.split('=')[1])",
        # CEL has no clock, but the server stamps a write before it admits it. UTC times sort as text.
        "stamps": "[string(object.metadata.creationTimestamp)] +\n"
        "dyn(object.metadata).?managedFields.orValue([]).filter(f, has(f.time)).map(f, string(f.time))",
        "flaw": f"!variables.exception.matches('{EXCEPTION_PATTERN}')\n"
        f"  ? 'must read: {EXCEPTION_FORM}'\n"
        ": variables.stamps.exists(stamp, stamp >= variables.terms[0])\n"
        "  ? 'expired on ' + variables.terms[0] + ': ask ' + variables.terms[1]\n"
        ": size(variables.terms) > 2 &&\n"
        "  !variables.terms[2].split(',').exists(a, request.userInfo.username == 'system:serviceaccount:' + a)\n"
        "  ? 'is only for the service accounts ' + variables.terms[2]\n"
        ": ''",
    }
    return [{"name": name, "expression": expression} for name, expression in variables.items()]


def namespaces(label: str, operator: str, *values: str) -> dict[str, Any]:
    """The part of a match that selects namespaces by one label."""
    return {"namespaceSelector": {"matchExpressions": [{"key": label, "operator": operator, "values": list(values)}]}}


@dataclass(frozen=True)
class Form:
    """Builds the objects under one suffix of their names."""

    suffix: str
    owner: str
    version: str

    def _object(self, kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
        labels = {"part-of": "queuewake", "component": "admission", "version": self.version}
        metadata = {
            "name": name + self.suffix,
            "labels": {f"app.kubernetes.io/{key}": value for key, value in labels.items()},
            "annotations": {"queuewake.dev/owner": self.owner},
        }
        return {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def _policy(self, rule: Rule) -> dict[str, Any]:
        # No subresource is named, so status and scale writes never match. Equivalent brings in autoscaling/v1.
        hpas = {
            "apiGroups": ["autoscaling"],
            "apiVersions": ["v2"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["horizontalpodautoscalers"],
        }
        system = namespaces("kubernetes.io/metadata.name", "NotIn", "kube-system", "kube-public", "kube-node-lease")
        conditions = {
            "scales-to-zero": "object.spec.?minReplicas.orValue(1) == 0",
            "outside-system-namespaces": "!request.namespace.startsWith('kube-')",
            # Or a finalizer could not be removed.
            "not-being-deleted": "!has(object.metadata.deletionTimestamp)",
        }
        validation = {
            "expression": "variables.complies || variables.flaw == ''",
            "message": f"An HPA with minReplicas 0 {rule.fix}",
            "messageExpression": "'HPA ' + request.namespace + '/' + object.metadata.name + ', with minReplicas 0, ' +"
            f"\n'{rule.fix}' +\n"
            f"(variables.exception == '' ? '' : ' The annotation {EXCEPTION_PREFIX}{rule.name} ' + variables.flaw)",
        }
        spec = {
            "failurePolicy": "Fail",
            "matchConstraints": {"matchPolicy": "Equivalent", "resourceRules": [hpas], **system},
            "matchConditions": [{"name": name, "expression": expression} for name, expression in conditions.items()],
            "variables": [{"name": "complies", "expression": rule.expression}, *exception_variables(rule)],
            "validations": [validation],
        }
        return self._object("ValidatingAdmissionPolicy", rule.name, spec)

    def _binding(self, rule: Rule, mode: str, action: str, match: dict[str, Any]) -> dict[str, Any]:
        spec = {"policyName": rule.name + self.suffix, "validationActions": [action, "Audit"], "matchResources": match}
        return self._object("ValidatingAdmissionPolicyBinding", f"{rule.name}-{mode}", spec)

    def policies(self) -> Iterator[dict[str, Any]]:
        """Each policy, bound to deny in the namespaces that ask for it and to warn in the rest."""
        for rule in RULES:
            yield self._policy(rule)
            yield self._binding(rule, "warn", "Warn", namespaces(MODE_LABEL, "NotIn", "enforce"))
            yield self._binding(rule, "enforce", "Deny", namespaces(MODE_LABEL, "In", "enforce"))

    def enforce_all(self) -> Iterator[dict[str, Any]]:
        """Bindings that also deny in the namespaces that have not chosen."""
        for rule in RULES:
            yield self._binding(rule, "enforce-all", "Deny", namespaces(MODE_LABEL, "NotIn", "enforce", "warn"))


def yaml_lines(mapping: dict[str, Any]) -> Iterator[str]:
    """Block YAML, with JSON for a line of text and for a list of them."""
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in yaml_lines(value))
        elif isinstance(value, list) and isinstance(value[0], dict):
            yield f"{key}:"
            for item in value:
                yield from (("    " if index else "  - ") + line for index, line in enumerate(yaml_lines(item)))
        elif isinstance(value, str) and "\n" in value:
            yield f"{key}: |-"
            yield from (f"  {line}" for line in value.splitlines())
        else:
            yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def manifest(objects: Iterator[dict[str, Any]]) -> bytes:
    """The objects as one file."""
    documents = "\n---\n".join("\n".join(yaml_lines(item)) for item in objects)
    return f"# Generated by deploy/admission/generate.py. See docs/admission.md.\n{documents}\n".encode()


def files(owner: str) -> dict[str, bytes]:
    """Every generated file by its path. Enforcing everywhere has a subfolder, which kubectl and the server skip."""
    version = re.findall(r'^version = "(.+)"', (HERE.parent.parent / "Cargo.toml").read_text(), re.MULTILINE)[0]
    api, static = Form(".queuewake.dev", owner, version), Form(".queuewake.dev.static.k8s.io", owner, version)
    on_disk = {
        "queuewake.yaml": manifest(static.policies()),
        "enforce-all/queuewake-enforce-all.yaml": manifest(static.enforce_all()),
    }
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in on_disk.items())
    return {
        "policies.yaml": manifest(api.policies()),
        "enforce-all/bindings.yaml": manifest(api.enforce_all()),
        **{f"static/{name}": content for name, content in on_disk.items()},
        "static/SHA256SUMS": sums.encode(),
    }


def main() -> None:
    """Writes the files, or checks them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owner", default="queuewake", help="who answers for the policies in your cluster")
    parser.add_argument("--out", type=Path, default=HERE, help="the folder to write to")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file differs")
    arguments = parser.parse_args()
    if not arguments.owner.strip() or not arguments.owner.isprintable():
        parser.error("--owner must be one line that names a team or a person")
    try:
        for name, content in files(arguments.owner).items():
            path = arguments.out / name
            if not arguments.check:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            elif not path.is_file() or path.read_bytes() != content:
                sys.exit(f"{path} is out of date: run `make generate`")
    except OSError as error:
        sys.exit(f"cannot generate the policies: {error}")


if __name__ == "__main__":
    main()
