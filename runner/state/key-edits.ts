import { parseJson } from '../../core/formats/json/parse.ts'
import type { Key } from '../../core/spi/state.ts'
import { getErrorMessage, MillraceError } from '../../core/util/errors.ts'
import { formatRecord } from '../../core/util/format-record.ts'
import { GroupEditor } from '../../state/editing/group-editor.ts'
import { readKeyRecords, type KeyRecord } from '../../state/editing/key-record.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { getOperatorKeyGroup } from '../../state/partition-groups.ts'
import type { KeyStates } from '../../state/keyed/read-state.ts'
import { mergeRows, withoutTombstones } from '../../state/checkpoint-store/layers/merge.ts'
import type { EditOptions, EditResult, EditTarget, PlanEdit } from '../editing/checkpoint-edit.ts'
import { editJob } from '../editing/edit-job.ts'
import { EditableOperators, type EditableOperator } from './editable-operators.ts'
import { getStateSchema, parseStates } from './state-line.ts'
import { parseKeyCandidates } from './typed-keys.ts'

export interface KeyEditOptions extends EditOptions {
  /** The operator's id. Not needed if the job has one keyed operator. */
  step?: string
  /** Restricts the edit to the state of this name. */
  name?: string
  keyType?: string
}

export interface KeyEditReport {
  readonly step: string
  readonly key: Key
  /** The key's states by name. */
  readonly before: KeyStates
  readonly after: KeyStates
}

/** Applies the edit of one key, and is first called to validate the command. */
type EditKey = (editor: GroupEditor, operator: EditableOperator, key: Key, exists: boolean) => void

/** Replaces the states that `valueText` holds by name, or the state `options.name`. Others, and timers, are kept. */
export function setKeyState(
  keyText: string,
  valueText: string,
  options: KeyEditOptions,
): Promise<EditResult<KeyEditReport>> {
  const editKey: EditKey = (editor, operator, key) =>
    editor.put(operator, { key, state: parseValue(operator, valueText, options.name) })
  return editJob(options, planKeyEdit(keyText, options, editKey), { mayBeNew: true })
}

/** Removes the key's states and timers, or only the state `options.name`. */
export function deleteKeyState(keyText: string, options: KeyEditOptions): Promise<EditResult<KeyEditReport>> {
  const { name } = options
  const editKey: EditKey = (editor, operator, key, exists) => {
    if (name !== undefined) getStateSchema(operator, name)
    if (!exists) throw createMissingKeyError(keyText, operator)
    if (name === undefined) editor.delete(operator, key)
    else editor.put(operator, { key, state: { [name]: undefined } })
  }
  return editJob(options, planKeyEdit(keyText, options, editKey, { mustExist: true }))
}

function planKeyEdit(
  keyText: string,
  { step, keyType }: KeyEditOptions,
  editKey: EditKey,
  { mustExist = false } = {},
): PlanEdit<KeyEditReport> {
  const candidates = parseKeyCandidates(keyText, keyType)
  return async (target) => {
    const operators = new EditableOperators(target.jobLocation.jobName, target.saved, target.jobLocation.job)
    const operator = operators.get(step)
    const existing = await findExisting(target, operator, candidates, keyText)
    const key =
      existing?.key ?? (mustExist ? candidates[0]! : await chooseNewKey(target, operator, candidates, keyText))
    const group = getOperatorKeyGroup(operator.schema, key)
    const now = Date.now()
    const editGroup = (_: number, groupRows: Buffer): Buffer => {
      const editor = new GroupEditor(group, groupRows, [operator], now)
      editKey(editor, operator, key, existing !== undefined)
      return editor.finish()
    }
    const { rows } = await target.readGroup(group)
    const editedRows = withoutTombstones(mergeRows([editGroup(group, rows), rows]))
    const after = readKeyRecords(operator.schema, editedRows).find((record) => record.key === key)
    return {
      edit: { editSaved: operators.addSchemas, groups: new Set([group]), editGroup },
      report: { step: operator.schema.id, key, before: existing?.state ?? {}, after: after?.state ?? {} },
    }
  }
}

function parseValue(operator: EditableOperator, text: string, stateName: string | undefined): KeyStates {
  try {
    const bytes = Buffer.from(text)
    const json = parseJson(bytes, 0, bytes.length)
    return parseStates(operator, stateName === undefined ? json : { [stateName]: json })
  } catch (error) {
    if (error instanceof MillraceError) throw error
    const [name = 'count'] = operator.states.keys()
    throw new MillraceError(
      'INVALID_OPTION',
      `Invalid value: ${getErrorMessage(error)}. Give states by name, as in '{"${name}":1}', or one state's JSON with --name ${name}`,
    )
  }
}

async function findExisting(
  { readGroup }: EditTarget,
  { schema }: EditableOperator,
  candidates: readonly Key[],
  keyText: string,
): Promise<KeyRecord | undefined> {
  const found: KeyRecord[] = []
  for (const group of new Set(candidates.map((key) => getOperatorKeyGroup(schema, key)))) {
    found.push(...readKeyRecords(schema, (await readGroup(group)).rows).filter(({ key }) => candidates.includes(key)))
  }
  if (found.length <= 1) return found[0]
  throw createAmbiguousKeyError(
    keyText,
    found.map(({ key }) => key),
  )
}

/** Text such as `7` takes the type of the operator's other keys. */
async function chooseNewKey(
  { readGroup }: EditTarget,
  { schema }: EditableOperator,
  candidates: readonly Key[],
  keyText: string,
): Promise<Key> {
  // The last candidate is the key that quotes or the suffix `n` spell out.
  if (candidates.length === 1 || /['"n]$/.test(keyText)) return candidates.at(-1)!
  for (let group = 0; group < KEY_GROUPS; group++) {
    const types = new Set(readKeyRecords(schema, (await readGroup(group)).rows).map(({ key }) => typeof key))
    const matching = candidates.filter((key) => types.has(typeof key))
    if (matching.length === 1) return matching[0]!
    if (types.size > 0) break
  }
  throw createAmbiguousKeyError(keyText, candidates)
}

function createAmbiguousKeyError(keyText: string, keys: readonly Key[]): MillraceError {
  const choices = keys.map((key) => `the ${typeof key} ${formatRecord(key)}`).join(' or ')
  return new MillraceError('INVALID_OPTION', `The key ${keyText} may be ${choices}. Choose one with --key-type`)
}

function createMissingKeyError(keyText: string, { schema }: EditableOperator): MillraceError {
  return new MillraceError(
    'NOT_FOUND',
    `The key ${keyText} has no committed state in '${schema.id}'. millrace state list shows those that do`,
  )
}
