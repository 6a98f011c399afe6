package redact_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In the templates of these tests, § stands for a generated secret and "keep"
// for what must stay.

// newSecret returns a password or a key that has no known shape.
func newSecret(rng *rand.Rand) string {
	templates := []string{"X<a7>9<a7>", "q<a8>4", "a<h30>7", "Z<a5>-<a9>_3<a5>"}
	secret, _ := generate(rng, templates[rng.IntN(len(templates))])
	return secret
}

// plant fills in a template, and returns the secrets too.
func plant(rng *rand.Rand, template string) (text string, secrets []string) {
	for strings.Contains(template, "§") {
		secrets = append(secrets, newSecret(rng))
		template = strings.Replace(template, "§", secrets[len(secrets)-1], 1)
	}
	return template, secrets
}

func eachLine(gutter func(n int) string) func(string) string {
	return func(text string) string {
		var b strings.Builder
		n := 7 // so that the numbers grow wider
		for line := range strings.Lines(text) {
			n++
			b.WriteString(gutter(n) + line)
		}
		return b.String()
	}
}

func numbered(format string) func(string) string {
	return eachLine(func(n int) string { return fmt.Sprintf(format, n) })
}

func prefixed(prefix string) func(string) string { return eachLine(func(int) string { return prefix }) }

func grep(path string) func(string) string {
	return eachLine(func(n int) string {
		mark := []string{":", "-", "-"}[n%3]
		return path + mark + fmt.Sprint(n) + mark
	})
}

// porcelain is git blame --porcelain for a file whose commit changes every so many lines.
func porcelain(linesPerCommit int) func(string) string {
	const details = "author Jo Doe\nauthor-mail <jo@localhost>\nauthor-time 1741940813\nauthor-tz +0100\n" +
		"committer Jo Doe\ncommitter-mail <jo@localhost>\ncommitter-time 1741940813\ncommitter-tz +0100\n" +
		"summary Add the settings\nprevious 04712663a1b2c3d4e5f60718293a4b5c6d7e8f90 app.yaml\nfilename app.yaml\n"
	return eachLine(func(n int) string {
		header := fmt.Sprintf("4d7b6661f0e1d2c3b4a5968778695a4b3c2d1e0f %d %d", n, n)
		if n%linesPerCommit != 0 {
			return header + "\n\t"
		}
		return fmt.Sprintf("%s %d\n%s\t", header, linesPerCommit, details)
	})
}

var gutters = map[string]func(string) string{
	"none":           prefixed(""),
	"cat -n":         numbered("%6d\t"),
	"number, tab":    numbered("%d\t"),
	"number, arrow":  numbered("%4d→"),
	"number, colon":  numbered("%d: "),
	"L number":       numbered("L%d: "),
	"number, bar":    numbered("%3d | "),
	"bat":            numbered("%4d   │ "),
	"less -N":        numbered("%7d "),
	"grep -n":        eachLine(func(n int) string { return fmt.Sprint(n, []string{":", "-"}[n%2]) }),
	"grep -rn":       grep("deploy/app-2-prod/values.yaml"),
	"no extension":   grep("id_rsa"),
	"grep -r":        prefixed("./conf/app.yml-"),
	"added":          prefixed("+"),
	"removed":        prefixed("-"),
	"plain diff":     prefixed("< "),
	"quoted":         prefixed("> "),
	"comment":        prefixed("# "),
	"compose":        prefixed("web-1  | "),
	"log time":       numbered("2025-03-14T09:26:%02d.123Z "),
	"pod":            prefixed("[pod/web/app] "),
	"git blame":      numbered("4d7b6661 (Jo Ann Doe 2025-03-14 09:26:53 +0100 %2d) "),
	"git blame -s":   numbered("^4d7b666 %2d) "),
	"git blame -e":   numbered("04712663 app/old.yaml (<jo@localhost> 2025-03-14 09:26:53 +0100 %2d) "),
	"porcelain":      porcelain(4),
	"long porcelain": porcelain(1),
	"redis-cli":      numbered("%2d) "),
	"numbered diff":  func(s string) string { return numbered("%5d\t")(prefixed("+")(s)) },
	"CRLF":           func(s string) string { return strings.ReplaceAll(numbered("%d\t")(s), "\n", "\r\n") },
}

// colour puts terminal codes at random places, also within words.
func colour(rng *rand.Rand, text string) string {
	codes := []string{"\x1b[01;31m\x1b[K", "\x1b[m\x1b[K", "\x1b[0m", "\x1b[38;2;255;0;12m", "\x1b(B\x1b[m", "\x1b]8;;file:///a\x1b\\"}
	var b strings.Builder
	for _, r := range text {
		if rng.IntN(6) == 0 {
			b.WriteString(codes[rng.IntN(len(codes))])
		}
		b.WriteRune(r)
	}
	return b.String()
}

var terminalCode = regexp.MustCompile("\x1b(\\[[0-9;]*[mK]|\\(B|\\]8;;[^\x1b]*\x1b\\\\)")

// requireHidden checks a text as it is and as a tool's result in JSON.
func requireHidden(t *testing.T, in string, secrets []string) {
	t.Helper()
	r := mustNew(t, nil)
	var results []string
	require.NoError(t, json.Unmarshal([]byte(r.JSON(marshal([]string{in}))), &results))
	for _, out := range []string{r.Text(in), results[0]} {
		plain := terminalCode.ReplaceAllString(out, "")
		require.False(t, leaks(plain, secrets), "%q\nbecame\n%s", in, plain)
		want := strings.Count(terminalCode.ReplaceAllString(in, ""), "keep")
		require.Equal(t, want, strings.Count(plain, "keep"), "%q\nbecame\n%s", in, plain)
		require.Equal(t, out, r.Text(out))
	}
}

// requireHiddenInAnyDress checks each template behind each gutter, with and without colour.
func requireHiddenInAnyDress(t *testing.T, templates ...string) {
	for k, template := range templates {
		t.Run(fmt.Sprint(k), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(11, uint64(k)))
			for _, name := range slices.Sorted(maps.Keys(gutters)) {
				text, secrets := plant(rng, template)
				requireHidden(t, gutters[name](text), secrets)
				requireHidden(t, colour(rng, gutters[name](text)), secrets)
			}
		})
	}
}

func TestSettingsInAnyDress(t *testing.T) {
	requireHiddenInAnyDress(t,
		"A=keep\nDB_PASSWORD=§\nB=keep\n",
		"PASSWORD=correct horse § battery\nB=keep",
		"env:\n  - name: DB_PASSWORD\n    value: §\n  - name: HOST\n    value: keep1234\n",
		"- name: HOST\n  value: keep1234\n- name: API_TOKEN\n  # rotated yearly\n  value: \"§\"\n- name: B\n  value: keep",
		"- value: keep1234\n  name: HOST\n- value: §\n  name: DB_PASSWORD\n- value: keep5678\n  name: PORT",
		"db:\n  password: |\n    §\n    §\n  host: keep\n",
		"password:\n  §\nhost: keep",
		"api_keys:\n  - §abcd\n  - §abcd\nhost: keep",
		"machine keep.invalid\n  login keep\n  password §\n",
		"<name>db.password</name>\n<value>§</value>\n<name>keep</name>",
		"{\n  \"password\": \"§\",\n  \"credentials\": {\n    \"a\": \"§\"\n  },\n  \"user\": \"keep\"\n}\n",
		"keep sk-ant-api03-§§ keep",
		"mysql -u keep \\\n  -p§ keep",
	)
}

func TestDiffOfAValue(t *testing.T) {
	in, secrets := plant(rand.New(rand.NewPCG(1, 1)), "@@ -1,4 +1,4 @@\n   - name: DB_PASSWORD\n-    value: §\n+    value: §\n   - name: HOST\n     value: keep1234\n")
	requireHidden(t, in, secrets)
}

func TestBlameHeadersAreNoValues(t *testing.T) {
	r := mustNew(t, nil)
	for _, file := range []string{"password:\n  «hunter22»\n", "a: b\npassword:\nhost: db\n", "user,password\nann,«swordfish»\n"} {
		in, want := split(porcelain(4)(file))
		assert.Equal(t, want, anyMarker.ReplaceAllString(r.Text(in), "■"))
	}
}

func TestDressingStays(t *testing.T) {
	r := mustNew(t, nil)
	for in, want := range map[string]string{
		"DB_\x1b[31mPASSWORD\x1b[m=\x1b[1mhunter2\x1b[m\n": "DB_\x1b[31mPASSWORD\x1b[m=\x1b[1m■\x1b[m\n",
		`log: \033[31mPASSWORD\033[0m=hunter2`:             `log: \033[31mPASSWORD\033[0m=■`,
		`b'\x1b[31mPASSWORD\x1b[0m=hunter2'`:               `b'\x1b[31mPASSWORD\x1b[0m=■'`,
		"12\t- name: DB_PASSWORD\n13\t  value: hunter2":    "12\t- name: DB_PASSWORD\n13\t  value: ■",
		`got "12\t- name: PASSWORD\n13\t  value: hunter2"`: `got "12\t- name: PASSWORD\n13\t  value: ■"`,
		"4111111111111111\tpassword\n":                     "■\tpassword\n",
	} {
		assert.Equal(t, want, anyMarker.ReplaceAllString(r.Text(in), "■"))
	}
}

func TestPartsOfPrivateKeys(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, name := range slices.Sorted(maps.Keys(gutters)) {
		label := []string{"RSA PRIVATE", "PRIVATE", "EC PRIVATE", "OPENSSH PRIVATE", "ENCRYPTED PRIVATE"}[rng.IntN(5)] + " KEY-----\n"
		file, parts := generate(rng, "-----BEGIN "+label+strings.Repeat("<b64>\n", 9)+"aB3<b19>==\n-----END "+label)
		lines := slices.Collect(strings.Lines(file))
		for _, part := range []string{
			file,
			strings.Join(lines[:2+rng.IntN(9)], ""),
			strings.Join(lines[1+rng.IntN(10):], ""),
			strings.Join(lines[2:8], ""),
			file[100+rng.IntN(400):],
		} {
			text := "$ keep\n" + gutters[name](part) + "\n$ keep\n"
			requireHidden(t, text, parts)
			requireHidden(t, colour(rng, text), parts)
		}
		for _, content := range []string{file, "a" + file, marshal(map[string]string{"type": "service_account", "private_key": file})} {
			encoded := base64.StdEncoding.EncodeToString([]byte(content))
			wrapped := strings.Join(pieces(encoded, 76), "\n") + "\n"
			requireHidden(t, gutters[name]("data:\n  keep: "+encoded+"\nkind: keep\n"), []string{encoded})
			requireHidden(t, gutters[name](wrapped), []string{encoded})
		}
	}
	for _, start := range []string{"MIIEowIBAAKCAQEA", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "MHcCAQEEI", "b3BlbnNzaC1rZXktdjEA", "Private-Lines: 1\n"} {
		key, parts := generate(rng, start+"<b120>")
		requireHidden(t, "keep "+key+"\nkeep: 1", parts)
	}
}

func TestCertificatesStay(t *testing.T) {
	r := mustNew(t, nil)
	file := fake("-----BEGIN CERTIFICATE-----\n" + strings.Repeat("<b64>\n", 20) + "<b22>==\n-----END CERTIFICATE-----\n")
	for _, gutter := range gutters {
		for _, part := range []string{file, file[:700], file[700:], "tls.crt: " + base64.StdEncoding.EncodeToString([]byte(file))} {
			assert.Equal(t, gutter(part), r.Text(gutter(part)))
		}
	}
}

func TestSensitiveColumns(t *testing.T) {
	requireHiddenInAnyDress(t,
		"user,password\nkeep,§\nkeep,§\n\nkeep, keep",
		"password,user\n§,keep\n",
		"user,password (plain)\n\nkeep,§\nkeep\nkeep,§\n\nkeep,keep\n",
		"id;API Key;note;secret\n1;§;keep;§\n2;;keep;§\n",
		"\"name\",\"Password\",\"note\"\n\"keep, Bob\",\"§,\"\"§\",\"keep\nkeep\"\nkeep,§,keep\n",
		"user\taccess_token\trole\nkeep\t§\tkeep\n",
		"user, password\nkeep, §\n",
		" id | username | password \n----+----------+----------\n  1 | keep     | §\n  2 | keep     | §\n(2 rows) keep\n",
		"  password\n----------\n  §\n  §\n(2 rows) keep\n",
		"+------+----------+\n| user | passwd   |\n+------+----------+\n| keep | § |\n+------+----------+\n1 row in keep\n",
		"| User | **Password** | Role |\n|:--|---|--:|\n| keep | `§` | keep |\n",
		"┌──────┬─────────┐\n│ user │ api_key │\n├──────┼─────────┤\n│ keep │ § │\n└──────┴─────────┘\n",
		"NAME    PASSWORD\nkeep    §\nkeepé   §\n",
		"id user password role\n1 keep § keep\n2 keep § keep\nkeep1234 it\n",
		"\"user\" \"password\"\n\"keep\" \"§\"\n",
		"\"user\"\n\"keep\"\n\"password\"\n\"§\"\n\"role\"\n\"keep1234\"\n",
		"[('user', 'password'), ('keep', '§'),\n  ('keep', '§')]",
		"rows: [['id', 'api_key', 'role'], [1, '§', 'keep']]",
		"CREATE TABLE IF NOT EXISTS \"u\"(\n\"name\" TEXT, \"password\" TEXT);\nINSERT INTO u VALUES('keep','§');\nINSERT INTO u2 VALUES('keep','keep');\nINSERT INTO u VALUES('keep','§');",
		"CREATE TABLE `u` (\n  `id` decimal(8,0),\n  `passwd` varchar(64),\n  PRIMARY KEY (`id`)\n);\nINSERT INTO `u` VALUES (1,'§'),(2,'§');\nCREATE TABLE v (a int, b text);\nINSERT INTO v VALUES (1,'keep');",
		"user  password\n----  --------\nkeep  §\n",
		"INSERT INTO users (name, `password`, role)\nVALUES ('keep, it''s', '§', 'keep'),\n  ('keep', crypt('§', gen_salt('bf')), now());",
		"COPY public.users (id, password, name) FROM stdin;\n1\t§\tkeep\n\\.\n",
		"<table><tr><th>User</th><th>Password</th></tr>\n<tr><td>keep</td><td><code>§</code></td></tr></table>",
		`{"rows": [["keep", "§"], ["keep", "§"]], "columns": ["user", "password"]}`,
		`[["user", "api_key"], ["keep", "§"]]`,
		"2023,2024,keep\n\nuser,2024,password\nkeep,7,§\n",
		"7,keep,keep\nid,user,password\n8,keep,§\n",
	)
}

func TestShownTabsAndLineEnds(t *testing.T) {
	assertMasked(t,
		"user,password$\nann,«swordfish»$\nbob,«hunter2$»$\n",
		"user,password^M$\nann,«swordfish»^M$\n",
		"user^Ipassword^Irole$\nann^I«swordfish»^Iadmin$\n",
		"     1\tuser,password$\n     2\tann,«swordfish»$\n",
		"password,user$\n«swordfish»,ann$\n",
	)
	assertUnchanged(t, "^password$\n^username$\n", "user,role$\nann,token$\nbob,admin$\n")
}

func TestBrowserTools(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	labels := []string{
		`"element":"Password textbox"`, `"element":"Confirm password input field on the form"`, `"selector":"#login-password"`,
		`"selector":"input[type=\"password\"]"`, `"selector":"#passwordInput"`, `"xpath":"//input[@name='passwd']"`,
		`"element":"Password text field"`, `"label":"API key"`, `"placeholder":"Enter your password"`, `"name":"Password"`, `"type":"password"`,
	}
	for _, label := range labels {
		for _, field := range []string{"text", "value", "input"} {
			members := []string{label, `"ref":"keep12"`, `"submit":true`, `"` + field + `":"§"`}
			for range 4 {
				rng.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
				doc, secrets := plant(rng, `[{"element":"User textbox","text":"keep1234"},{`+strings.Join(members, ",")+`}]`)
				requireHidden(t, doc, secrets)
				requireHidden(t, "Calling browser_type with "+doc, secrets)
			}
		}
	}
	requireHiddenInAnyDress(t,
		"await page.getByRole('textbox', { name: 'Password' }).fill('§'); keep",
		"await page\n  .getByLabel(\"Password\")\n  .pressSequentially(\"§\")",
		`page.fill('input[name=password]', '§'); page.fill("#password-input", "§")`,
		`driver.find_element(By.ID, "password").send_keys("§")`,
		"- textbox \"Email\" [ref=e11]: keep\n- textbox \"Password *\" [active] [ref=e12]: §\n- button \"keep\"",
		"- textbox \"Password\" [ref=e12]:\n  - /placeholder: keep\n  - text: §\n- text: keep",
		`Typed "§" into the password field`,
		`browser_type(element='Password textbox', ref='keep', text='§')`,
	)
}

func TestNameAndValueApart(t *testing.T) {
	requireHiddenInAnyDress(t,
		`const k = process.env.API_KEY || '§'; keep`,
		`const k = process.env["DB_PASSWORD"] ?? "§"`,
		"const password = process.env.DB\n  || '§'",
		`k = os.environ.get("API_KEY") or "§"`,
		`k = os.getenv("DB_PASSWORD", "§"); password = os.getenv("DB", "§")`,
		`val k = System.getenv("API_TOKEN") ?: "§"`,
		`let k = env::var("API_KEY").unwrap_or("§".into());`,
		`url: ${DB_PASSWORD:-§} ${db.password:§} password: ${DB:-§}`,
		`k := cmp.Or(os.Getenv("API_KEY"), "§abcd"); ENV.fetch("API_KEY") { "§abcd" }`,
		"$password = ConvertTo-SecureString \"§\"\npassword ?= §\nredis-cli AUTH §",
		`ds.setUser("keep1234"); ds.setPassword("§");`,
		`option.WithAPIKey("§"), b.password("§").user("keep")`,
		`url.UserPassword("keep", "§"); smtp.login("keep", '§')`,
		`DriverManager.getConnection(url, "keep", "§")`,
		`variable "db_password" { default = "§" }`,
		"variable \"db_password\" {\n  description = \"The keep (main) password\"\n  type = string\n  default = \"§\"\n}\nvariable \"host\" {\n  default = \"keep1234\"\n}",
		`p.add_argument("--password", help="keep", default="§")`,
		`password: str = Field(default="§")`,
		"inputs:\n  api_key:\n    description: keep\n    default: §\n  host:\n    default: keep1234",
		`aws ssm put-parameter --name /prod/db/password --type keep --value §`,
		"REDIS_AUTH=§\nredisAuth: §abcd\nSMTP_CREDS=§abcd",
		`echo § | docker login -u keep --password-stdin`,
		"printf '%s' \"§\" | \\\n  helm registry login keep --password-stdin",
		`echo -n '§'|sudo -S keep; echo keep1234 | grep login`,
		`echo "bob:§" | chpasswd; gh auth login --with-token <<< §`,
		"docker login -u keep --password-stdin <<EOF\n§\nEOF\ncat <<EOF > a\nkeep1234\nEOF",
		"cat <<- 'END' | gh auth login --with-token\n\t§\n\tEND\nkeep",
		"htpasswd -cb /etc/keep keep § && htpasswd -nbBC 10 \"\" '§' | keep\nhtpasswd -c keep keep\nkeep",
		`let k = env::var("API_KEY").unwrap_or_else(|_| "§".into());`,
		`[(b'host', b'keep'), (b'x-api-key', b'§abcd')]`,
		`Command '['keep', '--password', '§', '--token', '--keep1234']' failed`,
		`document.querySelector('#password').value = '§'; keep`,
		`{{ db_password | default('§') }} {{ host | default('keep1234') }}`,
		"Password string `env:\"DB_PASSWORD\" envDefault:\"§\"`",
		`gh secret set DEPLOY -R keep/keep --body "§" && gh pr create -b keep1234; gh secret set A -b §`,
		"密码：§\ncontraseña: §\nПароль = §\nKennwort: §",
	)
}

func TestCopiesInC(t *testing.T) {
	assertMasked(t,
		`strcpy(cfg.password, "«swordfish»"); strcpy(cfg.user, "ann");`,
		`strncpy(cfg->db_password, "«a, b) c»", sizeof(cfg->db_password) - 1);`,
		`strlcpy((char *)wifi.sta.password, "«swordfish»", 64);`,
		`strcpy_s(users[0].passwd, MIN(a, b), "«swordfish»");`,
		`wcscpy (password, L"«swordfish»");`,
		`memcpy(&ctx.api_key, "«<a20>»", 20); strcpy(token, "«Xk29fj3kd02mZq»");`,
		`snprintf(password, sizeof password, "%.*s", 9, "«swordfish»");`,
	)
	requireHiddenInAnyDress(t, "strncpy(cfg.password,\n        \"§\", keep);\nputs(\"keep\");")
	assertUnchanged(t,
		`strcpy(cfg.password, ""); strcpy(password, argv[1]); strcpy(password, getenv("DB_PASS"));`,
		`strcpy(token, "identifier"); strcpy(password_prompt, "Enter it"); strcpy(password, "YOUR_PASSWORD");`,
		`sprintf(password, "%02x%02x", a, b); check(password, "too short"); shutil.copy(credentials, "backup");`,
	)
}

func TestAccountsInOtherSpacesAndCases(t *testing.T) {
	rng, r := rand.New(rand.NewPCG(4, 4)), mustNew(t, nil)
	accounts := []string{"4111 1111 1111 1111", "3782 822463 10005", "DE89 3704 0044 0532 0130 00", "GB82 WEST 1234 5698 7654 32", "FR14 2004 1010 0505 0001 3M02 606"}
	for _, account := range accounts {
		for _, separator := range []string{"", " ", "-", "\u00a0", "\u202f", "\u2009", "\u2007", "\u3000", "\u2011", "\u2013", "\u200b", "&nbsp;"} {
			for _, spell := range []func(string) string{strings.ToUpper, strings.ToLower} {
				in := strings.ReplaceAll(spell(account), " ", separator)
				assert.Equal(t, "pay ■ now", anyMarker.ReplaceAllString(r.Text("pay "+in+" now"), "■"), "%q", in)
				assert.Equal(t, `["■"]`, anyMarker.ReplaceAllString(r.JSON(fmt.Sprintf("[%+q]", in)), "■"), "%q", in)
				assert.Equal(t, "■", terminalCode.ReplaceAllString(anyMarker.ReplaceAllString(r.Text(strings.ReplaceAll(colour(rng, account), " ", separator)), "■"), ""))
			}
		}
	}
	for range 20_000 {
		id, _ := generate(rng, "de<d2><h18> be<d2><h3>a<h8>")
		require.Equal(t, id, r.Text(id))
	}
}

func TestPlainDataStays(t *testing.T) {
	r := mustNew(t, nil)
	for _, in := range []string{
		`{"token":"USDC"}`, `{"fromToken":"stETH","to_token":"USDC.e"}`, `{"token":"ethereum","amount":5}`, `token: WBTC`,
		`{"token":"0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"}`, `{"token":{"symbol":"USDC","decimals":6}}`,
		`{"content":[{"token":"Certainly","logprob":-0.1,"bytes":[1],"top_logprobs":[{"token":" 2024","logprob":-3},{"token":"\n\n","logprob":-4}]}]}`,
		`{"chosenCandidates":[{"token":"understand","tokenId":5,"logProbability":-0.1}]}`, `TokenLogprob(token='Certainly', logprob=-0.1)`,
		`{"type":"token","text":"Certainly"}`, `{"token":" the"}`, `{"token":"▁quick"}`, `{"token":"WETH9"}`,
		`{"pwd":"/home/bob/app"}`, `{"PWD":"C:\\Users\\bob"}`,
		`{"dependencies":{"cookie":"^0.6.0","jsonwebtoken":"9.0.2","generate-password":"latest","tough-cookie":"~4.1"}}`,
		`{"packages":{"node_modules/cookie":{"version":"0.6.0","license":"MIT"}}}`, `    "cookie": ">=0.6.0 <1",`,
		`{"cookie":"chocolate chip"}`, `{"credentials":"same-origin"}`,
		`{"authorization":{"id":"0VF52814937998046","status":"approved","code":"A1B2C3","charge":"ch_3NxAb12CdEf34Gh","amount":{"value":"10.99"}}}`,
		`{"authorization":"pending"}`, "Prior authorization: approved", "Authorization: declined", "Prior Authorization: PA-2024-00123",
		"https://h.invalid/browse?key=PROJ-123 /a?key=name /a?key=photos/cat_2024.jpg",
		"y = x@self.weight + self.q@k.mT + h@layer.bias",
		`{"element":"Forgot password link","text":"Help me"}`, `{"name":"reset_password","content":"done","input":"bob1234"}`,
		`{"label":"Password strength","value":"weak"}`, `{"selector":"#password-hint","text":"Eight or more"}`,
		"| Setting | Value |\n|---|---|\n| password | yes |\n| hostname | database |\n",
		"| Token | Meaning |\n|---|---|\n| IDENT | a name |\n", "NAME      SECRETS   AGE\ndefault   1         120d\n",
		"parse5\t7.1\tHTML, parsed\npassword\t0.2\tA generator\npg8000\t1.31\tA driver\nsecp256k1\t5.0\tCurves\n",
		"ann,12.50,login\nbob,3,reset password\neve,0.25,export2csv\n",
		"f(user, password,\n  hostname, database)", "Password  string\nAddress1  string\n", "Password\n--------\nChoose a long one.\n",
		"INSERT INTO users (name, password) VALUES ($1, $2), (:name, :password);",
		`getpass("Password: "); client.getSecret("prod-db-1234567890"); r.Cookie("session"); ${PASSWORD:?is_not_set}`,
		"pin: 13, spin: 1234", "密码：不能为空",
	} {
		for _, text := range []string{in, "It says " + in, marshal([]string{in}), gutters["cat -n"](in)} {
			if text != in && strings.Contains(in, "latest") {
				continue // only a parser knows that it is among the dependencies
			}
			assert.Equal(t, text, r.Text(text))
		}
	}
}

func TestKeysWithOtherMeaningsStillHideSecrets(t *testing.T) {
	rng, r := rand.New(rand.NewPCG(5, 5)), mustNew(t, nil)
	for range 20 {
		for _, template := range []string{
			`{"token":"§","amount":5,"logprob":0}`, `{"pwd":"§"}`, `{"cookie":"§"}`, `{"authorization":"§"}`, `{"authorization":"Custom §"}`,
			`{"authorization":{"type":"Bearer","value":"§","nested":{"blob":"§abcd"}}}`, `{"token":{"id":"§"}}`, "/a?key=§",
		} {
			in, secrets := plant(rng, template)
			requireHidden(t, in, secrets)
		}
	}
	for _, in := range []string{
		`{"password":"USDC"}`, `{"password":"/home/bob"}`, `{"password":"^0.6.0"}`, `{"db_pwd":"/home/bob"}`, `{"access_token":"USDC"}`,
		`{"token":"swordfish"}`, `{"pin":1234}`, "my PIN is 4821", "otp=123456", "user,password\nbob,swordfish", "ann@self.com",
	} {
		assert.NotEqual(t, in, r.Text(in))
	}
	assert.Equal(t, "USDC", r.Value("token", "USDC"))
	assert.Equal(t, `{"status":"ok","value":"[REDACTED:authorization]"}`, r.Value("authorization", `{"status":"ok","value":"abc"}`))
}
