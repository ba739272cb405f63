/// <reference types="node" preserve="true" />
// The entry point `millrace/rules`. docs/alert-rules.md describes it.
export { RuleError } from './definition/checks.ts'
export type { RuleDefinition } from './definition/definition.ts'
export { parseRule, type ParsedRule } from './definition/parse-rule.ts'
export { ruleFormat } from './definition/rule-format.ts'
export { evaluateRules, type EvaluateRulesOptions } from './evaluate-rules.ts'
export { createOpenAlertReader } from './open-alerts.ts'
export type * from './types.ts'
