package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// assertMasked checks that just the parts in «» are masked, in text and in a JSON string.
func assertMasked(t *testing.T, cases ...string) {
	t.Helper()
	r := mustNew(t, nil)
	for _, c := range cases {
		in, want := split(c)
		assert.Equal(t, want, anyMarker.ReplaceAllString(r.Text(in), "■"))
		assert.Equal(t, marshal([]string{want}), anyMarker.ReplaceAllString(r.JSON(marshal([]string{in})), "■"))
		for _, mode := range everyMode(t) {
			for i := range len(in) {
				checkPromises(t, mode, in[i:])
				checkPromises(t, mode, in[:i])
			}
		}
	}
}

// assertUnchanged checks that each text stays whole, behind any gutter and in a JSON string.
func assertUnchanged(t *testing.T, texts ...string) {
	t.Helper()
	r := mustNew(t, nil)
	for _, text := range texts {
		for _, gutter := range gutters {
			in := gutter(text)
			assert.Equal(t, in, r.Text(in))
			assert.Equal(t, marshal([]string{in}), r.JSON(marshal([]string{in})))
		}
	}
}

func TestPgpass(t *testing.T) {
	assertMasked(t,
		"# hostname:port:database:username:password\ndb:5432:shop:app:«swordfish»\r\n*:*:*:postgres:«postgres»\n",
		"localhost:*:*:app:«correct horse's battery»\nnext",
		`10.0.0.7:6432:shop:app:«a\:b\\c»`,
		`\:\:1:5432:a\:b:app:«swordfish»`,
		"/var/run/postgresql:5433:*:app:«swordfish»",
		"pg.example.de:5432:shop:app@pg:«swordfish»",
		"pg.example.com:25060:defaultdb:doadmin:«Xk29fj.3kd»",
		"db:*:shop:app:«hunter22»",
		`echo "db:5432:shop:app:«swordfish»" >> ~/.pgpass`,
		`echo db:5432:shop:app:«swordfish» > ~/.pgpass`,
		`b'db:5432:shop:app:«swordfish»\ndb:5432:crm:app:«swordfish»' was read`,
		"conf/db.txt:db:5432:shop:app:«swordfish»\nconf/db.txt:2:*:*:*:app:«swordfish»",
	)
	requireHiddenInAnyDress(t, "keep.example.com:5432:keep:keep:§\n*:*:*:keep:§\nkeep:5432:*:keep:§ §\nkeep")
}

func TestOtherFieldsBetweenColonsStay(t *testing.T) {
	assertUnchanged(t,
		"root:x:0:0:root:/root:/bin/bash\npostgres:x:5432:5432:PostgreSQL:/var/lib/postgresql:/bin/bash",
		"nobody:*:-2:-2:Unprivileged User:/var/empty:/usr/bin/false\ndaemon:*:19000:0:99999:7:::\nstaff:*:5432:ann,bob",
		"2001:db8:0:abcd:5432:dead:beef:1a2b/64 fe80:5432:abcd:ef01::1\n2001:db8:0:abcd:5432:dead:beef:1a2b",
		"2025-03-14T09:26:53:5432:00 14/Mar/2025:09:26:53 +0000",
		"file.go:12:3:x:y\nfile.go:5432:3:x:y\nfile.go:5432:a:b:c\nsrc/main.rs:5432:a:b:c\nMakefile:1234:a:b:sha256sum",
		"app.log:5432:ERROR:root:connection refused",
		"arn:aws:logs:*:*:log-group:app2024\narn:aws:ec2:*:*:instance/i-0abc1234",
		"cpe:2.3:a:acme:shop:1.0:*:*:*:*:wordpress:*:*",
		"KEYS cache:*:user:session:data",
		"ssh -L 127.0.0.1:5432:db:5432 bastion; ports: 127.0.0.1:5432:5432",
		"db:5432:shop:app:${PGPASSWORD}\nlocalhost:5432:shop:app:<password>\n*:*:*:*:*",
	)
}

func TestCookieJar(t *testing.T) {
	assertMasked(t,
		"# Netscape HTTP Cookie File\n\n.example.com\tTRUE\t/\tFALSE\t1767225600\tlang\t«en»\r\n",
		"#HttpOnly_example.com\tFALSE\t/app\tTRUE\t0\tsid\t«s%3Aabc.def»\nnext",
		"example.com\tFALSE\t/\tFALSE\t\tprefs\t«{\"a\": \"b c\"}»",
		"example.com\tFALSE\t/\tFALSE\t0\t\t«nameless»",
		`b'example.com\tFALSE\t/\tFALSE\t0\tsid\t«abc123»' was read`,
	)
	requireHiddenInAnyDress(t, "keep.com\tTRUE\t/\tFALSE\t0\tkeep\t§\n#HttpOnly_keep.com\tFALSE\t/keep\tTRUE\t1767225600\tkeep\t§\nkeep")
	assertUnchanged(t,
		"example.com\tFALSE\t/\tFALSE\t0\tsid\t\nnext",
		"example.com\tFALSE\t/\tFALSE\t0\tsid\t${SID}",
		"disk1\tTRUE\t/home\tFALSE\text4\tann\tbackup",
		"disk1\tTRUE\t/home\tFALSE\t512\tann\tbackup\tdaily",
	)
}
