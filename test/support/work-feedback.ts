import { isDeepStrictEqual } from 'node:util';
import { evaluate } from '@marcbachmann/cel-js';
import { matchesGlob } from '../../src/domain/glob.js';
import { timestampOf } from '../../src/resources/meta.js';
import { stated } from './agent-clusters.js';

// What OCM's work agent reports of one object.

const statusPaths = (...keys) =>
  keys.map((key) => ({ name: key[0].toUpperCase() + key.slice(1), path: `.status.${key}` }));
const conditionPath = (name, type) => ({ name, path: `.status.conditions[?(@.type=="${type}")].status` });

const WELL_KNOWN = {
  Deployment: statusPaths('readyReplicas', 'replicas', 'availableReplicas'),
  DaemonSet: statusPaths('numberReady', 'desiredNumberScheduled', 'numberAvailable'),
  Job: [conditionPath('JobComplete', 'Complete'), { name: 'JobSucceeded', path: '.status.succeeded' }],
  Pod: [conditionPath('PodReady', 'Ready'), { name: 'PodPhase', path: '.status.phase' }],
};

/** From the first config that matches the object and has this setting. */
export function settingOf(configs = [], { group = '', resource, name, namespace = '' }, setting) {
  const matches = (rule) =>
    (rule.group ?? '') === group &&
    rule.resource === resource &&
    matchesGlob(rule.name, name) &&
    matchesGlob(rule.namespace ?? '', namespace);
  return configs.find((each) => matches(each.resourceIdentifier) && each[setting])?.[setting];
}

function valueAt(object, path) {
  const key = /^\.metadata\.managedFields\[\?\(@\.fieldsV1\.f:data\.((?:\\\.|[^.])+)\)\]\.manager$/.exec(path)?.[1];
  if (key) {
    return object.metadata.managedFields.find(({ fieldsV1 }) => fieldsV1['f:data']?.[key.replaceAll('\\', '')])
      ?.manager;
  }
  const steps = [...path.matchAll(/\[\?\(@\.(\w+)=="(\w+)"\)\]|\.(\w+)/g)];
  return steps.reduce(
    (value, [, field, wanted, key]) => (key ? value?.[key] : value?.find?.((item) => item[field] === wanted)),
    object,
  );
}

/** It reports scalars only. */
function feedbackFrom(object, rules = []) {
  return rules
    .flatMap(({ type, jsonPaths }) => (type === 'JSONPaths' ? jsonPaths : (WELL_KNOWN[object.kind] ?? [])))
    .flatMap(({ name, path }) => {
      const value = valueAt(object, path);
      const type = Number.isInteger(value) ? 'Integer' : { string: 'String', boolean: 'Boolean' }[typeof value];
      return type ? { name, fieldValue: { type, [type.toLowerCase()]: value } } : [];
    });
}

function resultOf(object, { condition, celExpressions, message }) {
  try {
    const isTrue = celExpressions.every((expression) => evaluate(expression, { object }));
    const usual = `Manifest is ${isTrue ? '' : 'not '}${condition}`;
    return stated(condition, isTrue ? 'True' : 'False', {
      reason: 'ConditionRuleEvaluated',
      message: message ?? usual,
    });
  } catch (error) {
    return stated(condition, 'False', { reason: 'ConditionRuleExpressionError', message: error.message });
  }
}

/** The next status of a manifest. An object that is missing keeps its last feedback. */
export function reportOn(object, before, configs, now = new Date()) {
  if (!object) return { ...before, conditions: [stated('Available', 'False', { reason: 'ResourceNotAvailable' })] };
  const { resourceMeta } = before;
  const values = feedbackFrom(object, settingOf(configs, resourceMeta, 'feedbackRules'));
  const synced =
    (isDeepStrictEqual(values, before.statusFeedback?.values) &&
      before.conditions.find(({ type }) => type === 'StatusFeedbackSynced')) ||
    stated('StatusFeedbackSynced', 'True', { lastTransitionTime: timestampOf(now) });
  const results = settingOf(configs, resourceMeta, 'conditionRules')?.map((rule) => resultOf(object, rule)) ?? [];
  const conditions = new Map([stated('Available'), synced, ...results].map((each) => [each.type, each]));
  return { resourceMeta, statusFeedback: { values }, conditions: [...conditions.values()] };
}
