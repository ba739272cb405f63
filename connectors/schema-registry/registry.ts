import type { ClientConfig } from '@confluentinc/schemaregistry/dist/rest-service.js'
import type * as Confluent from '@confluentinc/schemaregistry/dist/schemaregistry-client.js'
import { MillraceError, getErrorMessage } from '../../core/util/errors.ts'
import { createClientConfig } from './client-config.ts'
import type { Schema } from './language.ts'
import type { RegistryOptions } from './options.ts'
import { peers, REGISTRY_CLIENT } from './peers.ts'
import { qualifySubject } from './subjects.ts'

/** The registry's error codes. A 404 without one of them comes from another server, such as a proxy. */
const SCHEMA_NOT_FOUND = 40403
const NOT_FOUND_CODES = [40401, 40402, SCHEMA_NOT_FOUND]

export type SchemaInfo = Confluent.SchemaInfo
export type RegisteredSchema = Confluent.SchemaMetadata

interface ClientError {
  status?: number
  errorCode?: number
  code?: string
}

/**
 * Wraps Confluent's client and translates its errors. Each call is one attempt; connectors retry `UNREACHABLE` errors.
 */
export class Registry {
  private readonly config: ClientConfig | undefined
  private client: Confluent.Client | undefined

  constructor(options: RegistryOptions) {
    this.config = createClientConfig(options)
  }

  /**
   * Looks up a schema by numeric id or GUID. The registry resolves a numeric `id` in the context that contains
   * `subject`, or else in the default context. Returns undefined only if the registry reports that the schema does not
   * exist.
   */
  find(id: number | string, subject: string): Promise<RegisteredSchema | undefined> {
    return this.request(`look up schema ${id}`, async (client) => {
      try {
        return checkSchemaResponse(
          await (typeof id === 'number' ? client.getBySubjectAndId(subject, id) : client.getByGuid(id)),
        )
      } catch (error) {
        if ((error as ClientError).errorCode === SCHEMA_NOT_FOUND) return undefined
        throw error
      }
    })
  }

  getLatest(subject: string): Promise<RegisteredSchema> {
    const action = `find a schema to write with under the subject '${subject}'`
    return this.request(action, async (client) => checkSchemaResponse(await client.getLatestSchemaMetadata(subject)))
  }

  register(subject: string, schema: SchemaInfo): Promise<RegisteredSchema> {
    const action = `register the schema under the subject '${subject}'`
    return this.request(action, (client) => client.registerFullResponse(subject, schema, false))
  }

  lookUpSchema(subject: string, schema: SchemaInfo): Promise<RegisteredSchema> {
    const action = `find the schema under the subject '${subject}'`
    return this.request(action, (client) => client.getIdFullResponse(subject, schema, false))
  }

  /** Fetches the transitive references of `info`. Unqualified ones use the context of `parentSubject`, its subject. */
  async resolveImports(
    info: SchemaInfo,
    parentSubject: string,
    imports = new Map<string, string>(),
    visitedNames = new Set<string>(),
  ): Promise<Schema> {
    for (const reference of info.references ?? []) {
      const { name, version } = reference
      const subject = qualifySubject(reference.subject, parentSubject)
      if (visitedNames.has(name)) continue
      visitedNames.add(name)
      const imported = await this.request(`look up version ${version} of the subject '${subject}'`, async (client) =>
        checkSchemaResponse(await client.getSchemaMetadata(subject, version, true)),
      )
      await this.resolveImports(imported, imported.subject ?? subject, imports, visitedNames)
      imports.set(name, imported.schema)
    }
    return { text: info.schema, imports }
  }

  private async request<T>(action: string, send: (client: Confluent.Client) => Promise<T>): Promise<T> {
    const { config } = this
    if (!config) {
      throw new MillraceError('INVALID_OPTION', "Give the format a 'registry' URL, or set SCHEMA_REGISTRY_URL")
    }
    const { SchemaRegistryClient } = peers.require<typeof Confluent>(`${REGISTRY_CLIENT}/dist/schemaregistry-client.js`)
    const client = (this.client ??= new SchemaRegistryClient(config))
    return send(client).catch((error: unknown) => {
      throw translateError(error, `Cannot ${action} in the schema registry at ${config.baseURLs.join()}`)
    })
  }
}

function checkSchemaResponse<Info extends SchemaInfo>(info: Info): Info {
  if (typeof info?.schema === 'string') return info
  throw Object.assign(new Error('the response contains no schema'), { status: 404 })
}

/** Sets no `cause`, because the client's errors contain the request, including its credentials. */
function translateError(error: unknown, problem: string): MillraceError {
  const { status, errorCode = 0, code = '' } = error as ClientError
  const reason = `${problem}: ${getErrorMessage(error) || code}`
  // The OAuth client reports the HTTP status only in its message.
  if (status === 401 || status === 403 || /Response Error: 40[013]/.test(getErrorMessage(error))) {
    const fix = status === 403 ? 'Grant the account access to the subject' : "Check the registry's auth"
    return new MillraceError('ACCESS_DENIED', `${reason}. ${fix}`)
  }
  if (/CERT|SELF_SIGNED|ERR_TLS|ERR_SSL|LEAF_SIGNATURE/.test(code)) {
    return new MillraceError('ACCESS_DENIED', `${reason}. Check the registry's tls`)
  }
  if (status === undefined || status >= 500 || status === 408 || status === 429) {
    return new MillraceError('UNREACHABLE', `${reason}. Check that it is running, and its URL`)
  }
  if (NOT_FOUND_CODES.includes(errorCode)) return new MillraceError('NOT_FOUND', `${reason}. Register it first`)
  if (status === 409 || status === 422) {
    return new MillraceError('OUTPUT_REFUSED', `${reason}. Make the schema valid, and compatible with the subject's`)
  }
  return new MillraceError('NOT_FOUND', `${reason}. Check the URL, with its path`)
}
