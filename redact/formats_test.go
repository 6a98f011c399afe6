package redact_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// formats describes real keys. <a20> stands for 20 random bytes of alphabet a,
// so no key is written down here.
var formats = []struct{ rule, template string }{
	{"openai_key", "sk-<a20>T3Blbk" + "FJ<a20>"},
	{"openai_key", "sk-proj-<u74>T3Blbk" + "FJ<u74>"},
	{"openai_key", "sk-svcacct-<u74>T3Blbk" + "FJ<u74>"},
	{"openai_key", "sk-admin-<u58>T3Blbk" + "FJ<u58>"},
	{"openai_key", "sk-<h32>"}, // DeepSeek
	{"anthropic_key", "sk-ant-api03-<u93>AA"},
	{"anthropic_key", "sk-ant-admin01-<u93>AA"},
	{"openrouter_key", "sk-or-v1-<h64>"},
	{"langfuse_key", "sk-lf-<h8>-<h4>-<h4>-<h4>-<h12>"},
	{"groq_key", "gsk_<a52>"},
	{"xai_key", "xai-<a80>"},
	{"xai_key", "xai-<a20>_<a59>"},
	{"perplexity_key", "pplx-<a48>"},
	{"nvidia_key", "nvapi-<u64>"},
	{"huggingface_token", "hf_<l34>"},
	{"huggingface_token", "api_org_<l34>"},
	{"replicate_token", "r8_<a37>"},
	{"replicate_token", "r8_<u37>"},
	{"langsmith_key", "lsv2_pt_<h32>_<h10>"},
	{"pinecone_key", "pcsk_<a6>_<a63>"},
	{"tavily_key", "tvly-dev-<a32>"},
	{"fireworks_key", "fw_<a24>"},
	{"jina_key", "jina_<h32><u28>"},
	{"firecrawl_key", "fc-<h32>"},
	{"e2b_key", "e2b_<h40>"},
	{"apify_token", "apify_api_<a36>"},
	{"wandb_key", "wandb_v1_<a27>_<a49>"},
	{"runpod_key", "rpa_<B40><a6>"},
	{"aws_access_key", "AKIA<B16>"},
	{"aws_access_key", "ASIA<B16>"},
	{"aws_bedrock_key", "ABSK<b127>="},
	{"aws_session_token", "IQoJb3JpZ2luX2Vj<b400>"},
	{"aws_session_token", "FQoGZXIvYXdz<b300>"},
	{"google_key", "AIza<u35>"},
	{"google_key", "AQ.Ab8RN6<u44>"},
	{"google_token", "ya29.<u160>"},
	{"google_token", "1//0<u99>"},
	{"google_secret", "GOCSPX-<u28>"},
	{"azure_secret", "<a3><d1>Q~<u34>"},
	{"azure_key", "<a52>JQQJ99<a1>A<a12>AAABACOG<a4>"},
	{"alibaba_key", "LTAI<a20>"},
	{"cloudflare_token", "cfut_<a40><h8>"},
	{"vercel_token", "vcp_<a56>"},
	{"netlify_token", "nfp_<a36>"},
	{"neon_key", "napi_<a64>"},
	{"mongodb_secret", "mdb_sa_sk_<u40>"},
	{"digitalocean_token", "dop_v1_<h64>"},
	{"fly_token", "fo1_<u43>"},
	{"fly_token", "fm2_<b120>"},
	{"heroku_key", "HRKU-AA<u58>"},
	{"databricks_token", "dapi<h32>"},
	{"openshift_token", "sha256~<u43>"},
	{"planetscale_token", "pscale_tkn_<u43>"},
	{"planetscale_token", "pscale_pw_<u12>.<u30>"},
	{"supabase_key", "sbp_<h40>"},
	{"tailscale_key", "tskey-auth-<a12>-<a32>"},
	{"pulumi_token", "pul-<h40>"},
	{"terraform_token", "<a14>.atlasv1.<u67>"},
	{"github_token", "ghp_<a36>"},
	{"github_token", "gho_<a36>"},
	{"github_token", "ghs_<a36>"},
	{"github_token", "github_pat_<a22>_<a59>"},
	{"github_token", "ghs_<d7>_eyJ<u33>.eyJ<u380>.<u86>"},
	{"gitlab_token", "glpat-<u20>"},
	{"gitlab_token", "glpat-<u27>.<h9>"},
	{"gitlab_token", "glrt-<u20>"},
	{"gitlab_token", "glptt-<h40>"},
	{"gitlab_token", "glffct-<u20>"},
	{"atlassian_token", "ATATT3<u177>=<h8>"},
	{"atlassian_token", "ATCTT3xFfG<b170>=<h8>"},
	{"npm_token", "npm_<a36>"},
	{"pypi_token", "pypi-AgEIcHlwaS5vcmc<u150>"},
	{"rubygems_key", "rubygems_<h48>"},
	{"docker_token", "dckr_pat_<u27>"},
	{"artifactory_key", "AKCp<a69>"},
	{"artifactory_key", "cmVmdGtu<a56>"},
	{"circleci_token", "CCIPAT_<a22>_<h40>"},
	{"buildkite_token", "bkua_<h40>"},
	{"sonar_token", "squ_<h40>"},
	{"sourcegraph_token", "sgp_<h16>_<h40>"},
	{"vault_token", "hvs.<u95>"},
	{"doppler_token", "dp.pt.<a43>"},
	{"doppler_token", "dp.audit.<a43>"},
	{"onepassword_token", "ops_eyJ<b300>"},
	{"age_key", "AGE-SECRET-KEY-1<B58>"},
	{"stripe_key", "sk_live_<a24>"},
	{"stripe_key", "rk_test_<a99>"},
	{"webhook_secret", "whsec_<a32>"},
	{"square_token", "sq0atp-<u22>"},
	{"square_token", "sandbox-sq0csb-<u43>"},
	{"shopify_token", "shpat_<h32>"},
	{"slack_token", "xoxb-<d12>-<d13>-<a24>"},
	{"slack_token", "xoxp-<d12>-<d12>-<d13>-<h32>"},
	{"slack_token", "xapp-1-<B11>-<d13>-<h64>"},
	{"slack_token", "xoxd-<b120>"},
	{"slack_webhook", "https://hooks.slack.com/services/T<B10>/B<B10>/<a24>"},
	{"discord_webhook", "https://discord.com/api/webhooks/1<d18>/<u68>"},
	{"telegram_token", "<d10>:AA<u33>"},
	{"sendgrid_key", "SG.<u22>.<u43>"},
	{"brevo_key", "xkeysib-<h64>-<a16>"},
	{"linear_key", "lin_api_<a40>"},
	{"notion_token", "ntn_<d11><a35>"},
	{"figma_token", "figd_<u40>"},
	{"hubspot_token", "pat-na1-<h8>-<h4>-<h4>-<h4>-<h12>"},
	{"posthog_key", "phx_<a47>"},
	{"postman_key", "PMAK-<h24>-<h34>"},
	{"grafana_token", "glsa_<a32>_<h8>"},
	{"grafana_token", "eyJrIjoi<a90>=="},
	{"sentry_token", "sntryu_<h64>"},
	{"newrelic_key", "NRAK-<B27>"},
	{"newrelic_key", "NRII-<u25>"},
	{"dynatrace_token", "dt0c01.<B24>.<B64>"},
	{"jwt", "eyJ<u33>.eyJ<u80>.<u43>"},
	{"bearer", "Bearer <a40>"},
	{"url_password", "postgres://app:<a16>@db.invalid/x"},
	{"private_key", "-----BEGIN RSA PRIVATE" + " KEY-----\n<b64>\n<b64>\n<b22>==\n-----END RSA PRIVATE KEY-----"},
	{"private_key", "-----BEGIN OPENSSH PRIVATE" + " KEY-----\r\n<b70>\r\n<b70>"},
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

var (
	alphabets = map[byte]string{
		'l': letters,
		'a': letters + "0123456789",
		'u': letters + "0123456789-_",
		'b': letters + "0123456789+/",
		'h': "0123456789abcdef",
		'd': "0123456789",
		'B': "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
	}
	hole = regexp.MustCompile(`<[a-zB]\d+>`)
)

// generate fills in a template, and returns the random parts too.
func generate(rng *rand.Rand, template string) (key string, parts []string) {
	key = hole.ReplaceAllStringFunc(template, func(h string) string {
		n, _ := strconv.Atoi(h[2 : len(h)-1])
		b := make([]byte, n)
		for i := range b {
			b[i] = alphabets[h[1]][rng.IntN(len(alphabets[h[1]]))]
		}
		parts = append(parts, string(b))
		return string(b)
	})
	return key, parts
}

func fake(template string) string {
	key, _ := generate(rand.New(rand.NewPCG(1, 2)), template)
	return key
}

func marshal(v any) string {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(b)
}

func escapeAll(format, s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		fmt.Fprintf(&b, format, c)
	}
	return b.String()
}

// settings put a key where keys turn up, with no sensitive name beside it.
var settings = map[string]func(string) string{
	"alone":          func(k string) string { return k },
	"prose":          func(k string) string { return "I tried " + k + ", and it failed." },
	"Chinese":        func(k string) string { return "请使用" + k + "。谢谢" },
	"code":           func(k string) string { return `client := New("` + k + `")` },
	"colour":         func(k string) string { return "\x1b[31m" + k + "\x1b[0m" },
	"JSON":           func(k string) string { return marshal(map[string]string{"text": "one\n" + k + "\ntwo"}) },
	"JSON key":       func(k string) string { return marshal(map[string]int{k: 1}) },
	"JSON in JSON":   func(k string) string { return marshal([]string{marshal([]string{"a\t" + k})}) },
	"broken JSON":    func(k string) string { return strings.TrimSuffix(marshal([]string{"a\n" + k}), `"]`) },
	"escaped slash":  func(k string) string { return "got " + strings.ReplaceAll(marshal(k), "/", `\/`) },
	"query":          func(k string) string { return "GET /x?q=" + url.QueryEscape("use "+k) + "&n=1" },
	"all percent":    func(k string) string { return escapeAll("%%%02X", k) },
	"all \\u":        func(k string) string { return `["` + escapeAll(`\u%04x`, k) + `"]` },
	"twice, percent": func(k string) string { return url.QueryEscape(url.QueryEscape("a=" + k)) },
}

// unescapeAll undoes the settings' escapes, so that a leak cannot hide behind them.
func unescapeAll(s string) string {
	s = strings.NewReplacer(`\u00`, "%", `\/`, "/").Replace(s)
	for range 2 {
		if u, err := url.PathUnescape(s); err == nil {
			s = u
		}
	}
	return s
}

// leaks reports whether any eight bytes in a row of the parts are in out.
func leaks(out string, parts []string) bool {
	out = unescapeAll(out)
	for _, p := range parts {
		for i := 0; i+8 <= len(p); i++ {
			if strings.Contains(out, p[i:i+8]) {
				return true
			}
		}
	}
	return false
}

func TestRecall(t *testing.T) {
	rounds := 10
	if soak {
		rounds = 1000
	}
	r, rng := mustNew(t, nil), rand.New(rand.NewPCG(7, 7))
	total, missed := 0, 0
	for _, f := range formats {
		for range rounds {
			key, parts := generate(rng, f.template)
			for name, set := range settings {
				in := set(key)
				out := r.Text(in)
				if total++; leaks(out, parts) || !strings.Contains(out, "[REDACTED:") {
					if missed++; missed <= 30 {
						t.Logf("%s, %s: %q", f.rule, name, out)
					}
				}
				if json.Valid([]byte(in)) {
					require.True(t, json.Valid([]byte(out)), out)
				}
			}
		}
	}
	t.Logf("%d formats in %d settings: %d of %d missed", len(formats), len(settings), missed, total)
	assert.LessOrEqual(t, missed, total/20_000)
}

func TestMarkerNamesTheRule(t *testing.T) {
	r := mustNew(t, nil)
	for _, f := range formats {
		assert.Contains(t, r.Text("use "+fake(f.template)+" now"), "[REDACTED:"+f.rule+"]", f.template)
	}
	basic := base64.StdEncoding.EncodeToString([]byte("ann:pw"))
	assert.Equal(t, "sent Basic [REDACTED:basic].", r.Text("sent Basic "+basic+"."))
}
