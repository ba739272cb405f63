import { MillraceError } from '../../../core/util/errors.ts'
import { checkOptionNames, checkOneOf } from '../../../core/util/options.ts'

/** The options of `s3Storage`. */
export interface S3StorageOptions {
  /** `s3://BUCKET/PREFIX`, optionally followed by `?endpoint=…&region=…&forcePathStyle=…`. */
  url: string
  /** The URL of an S3-compatible server. Default: the AWS SDK's configuration. */
  endpoint?: string
  /** Default: the AWS SDK's configuration, such as `AWS_REGION`. */
  region?: string
  /** Static credentials. Default: the AWS SDK's provider chain (environment, profile or role). */
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string }
  /** Puts the bucket name in the path instead of the host name. Default: true if there is an endpoint. */
  forcePathStyle?: boolean
}

export interface S3Settings extends Omit<S3StorageOptions, 'url'> {
  bucket: string
  /** Empty, or ending in `/`. */
  prefix: string
}

const URL_PARAMETERS = ['endpoint', 'region', 'forcePathStyle']
// As in the AWS command line, the prefix is plain text, not percent-encoded.
const S3_URL = /^s3:\/\/([\w.-]+)(\/[^?]*)?(?:\?(.*))?$/

export function toSettings(options: S3StorageOptions): S3Settings {
  if (typeof options === 'object' && options !== null) {
    checkOptionNames(options, ['url', ...URL_PARAMETERS, 'credentials'], 's3Storage')
  }
  const [, bucket, path = '', query] = S3_URL.exec(String(options?.url).trim()) ?? []
  const segments = path.split('/').filter(Boolean)
  if (!bucket || segments.some((directory) => directory === '.' || directory === '..')) {
    throw createOptionError(
      "needs { url: 's3://BUCKET/PREFIX' }, with no credentials in the URL and no . or .. in the prefix",
    )
  }
  const parameters = Object.fromEntries(new URLSearchParams(query))
  checkOptionNames(parameters, URL_PARAMETERS, 'The S3 URL')

  const endpoint = checkEndpoint(options.endpoint ?? parameters.endpoint)
  const hasEndpoint = Boolean(endpoint ?? process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL)
  const pathStyle = String(options.forcePathStyle ?? parameters.forcePathStyle ?? hasEndpoint)
  return {
    bucket,
    prefix: segments.map((directory) => `${directory}/`).join(''),
    endpoint,
    region: options.region ?? parameters.region,
    credentials: checkCredentials(options.credentials),
    forcePathStyle: checkOneOf(pathStyle, ['true', 'false'], 'forcePathStyle') === 'true',
  }
}

function checkEndpoint(endpoint: string | undefined): string | undefined {
  if (endpoint === undefined || (/^https?:\/\//.test(endpoint) && URL.canParse(endpoint))) return endpoint
  throw createOptionError('takes an endpoint that is an http:// or https:// URL')
}

function checkCredentials(credentials: S3StorageOptions['credentials']): S3StorageOptions['credentials'] {
  if (credentials === undefined) return undefined
  if (typeof credentials?.accessKeyId !== 'string' || typeof credentials.secretAccessKey !== 'string') {
    throw createOptionError(
      "takes credentials as { accessKeyId, secretAccessKey }. Leave them out to use the AWS SDK's own",
    )
  }
  // The SDK adds `$source` to any credentials that it has used.
  const { $source: _, ...given } = { $source: undefined, ...credentials }
  checkOptionNames(given, ['accessKeyId', 'secretAccessKey', 'sessionToken'], "s3Storage's credentials")
  return given
}

function createOptionError(problem: string): MillraceError {
  return new MillraceError('INVALID_OPTION', `s3Storage ${problem}`)
}
