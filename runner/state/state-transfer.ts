import { MillraceError } from '../../core/util/errors.ts'
import { GroupEditor } from '../../state/editing/group-editor.ts'
import { readKeyRecords } from '../../state/editing/key-record.ts'
import { KEY_GROUPS } from '../../state/key-groups.ts'
import { withCommitted, type CommittedSource } from '../committed.ts'
import type { CheckpointEdit, EditOptions, EditResult, PlanEdit } from '../editing/checkpoint-edit.ts'
import { editJob } from '../editing/edit-job.ts'
import { EditableOperators, type EditableOperator } from './editable-operators.ts'
import { readJsonLines } from './json-lines.ts'
import { listKeyedOperators } from './keyed-operators.ts'
import { StagedRecords } from './staged-records.ts'
import { formatStateLine, parseStateLine } from './state-line.ts'

export interface ImportOptions extends EditOptions {
  /** The operator of the lines that name none. */
  step?: string
  /** Removes the states and timers of an imported key that its line does not name. */
  replace?: boolean
}

export interface ImportReport {
  /** The number of lines, by operator id. */
  readonly keys: Record<string, number>
}

const PROGRESS_INTERVAL_MS = 2000
const LINES_PER_PROGRESS_CHECK = 4096
const LINES_PER_WRITE = 4096

/** Validates and stages the whole file at `path`, and only then commits its keys as one checkpoint. */
export async function importState(path: string, options: ImportOptions): Promise<EditResult<ImportReport>> {
  using staged = new StagedRecords()
  const reportProgress = throttleProgress(options.onProgress)
  const plan: PlanEdit<ImportReport> = async ({ jobLocation, saved }) => {
    const operators = new EditableOperators(jobLocation.jobName, saved, jobLocation.job)
    const { step } = options
    if (step !== undefined) operators.get(step)
    const getOperator = (id = step): EditableOperator => {
      if (step === undefined || id === step) return operators.get(id)
      throw new MillraceError('INVALID_OPTION', `the line is of step '${id}', but the command names '${step}'`)
    }
    const keyCounts = new Map<string, number>()
    let lineCount = 0
    await readJsonLines(path, (line) => {
      const [operator, record] = parseStateLine(line, getOperator)
      staged.add(operator, record)
      keyCounts.set(operator.schema.id, (keyCounts.get(operator.schema.id) ?? 0) + 1)
      if (++lineCount % LINES_PER_PROGRESS_CHECK === 0) reportProgress(`Read ${lineCount.toLocaleString('en')} keys`)
    })
    const edit = createImportEdit(staged, operators, options.replace === true, reportProgress)
    return { edit: lineCount > 0 ? edit : undefined, report: { keys: Object.fromEntries(keyCounts) } }
  }
  return await editJob(options, plan, { mayBeNew: true })
}

/**
 * Passes the lines of a checkpoint's keys to `write`, and returns their number. If a running job deletes the checkpoint
 * meanwhile, the key groups that are left come from a newer one.
 */
export async function exportState(
  source: CommittedSource,
  operatorId: string | undefined,
  write: (lines: string) => Promise<void>,
): Promise<number> {
  let group = 0
  let keyCount = 0
  await withCommitted(source, async (view) => {
    const schemas = listKeyedOperators(view, operatorId)
    for (; group < KEY_GROUPS; group++) {
      const { rows } = await view.readGroup(group)
      for (const schema of schemas) {
        const records = readKeyRecords(schema, rows)
        keyCount += records.length
        for (let start = 0; start < records.length; start += LINES_PER_WRITE) {
          const lines = records.slice(start, start + LINES_PER_WRITE).map((record) => formatStateLine(schema, record))
          await write(lines.join(''))
        }
      }
    }
  })
  return keyCount
}

function createImportEdit(
  staged: StagedRecords,
  operators: EditableOperators,
  replacesKeys: boolean,
  reportProgress: (message: string) => void,
): CheckpointEdit {
  const { groups } = staged
  const now = Date.now()
  let writtenGroupCount = 0
  return {
    editSaved: operators.addSchemas,
    groups,
    editGroup(group, rows) {
      reportProgress(`Wrote ${writtenGroupCount++} of ${groups.size} key groups`)
      const editor = new GroupEditor(group, rows, operators.used, now)
      staged.forEach(group, (operator, record) => {
        if (replacesKeys) editor.delete(operator, record.key)
        editor.put(operator, record)
      })
      return editor.finish()
    },
  }
}

function throttleProgress(onProgress: EditOptions['onProgress']): (message: string) => void {
  let reportedAt = performance.now()
  return (message) => {
    if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return
    reportedAt = performance.now()
    onProgress?.(message)
  }
}
