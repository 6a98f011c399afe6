package exporter

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A destination is where one route leads.
type destination struct {
	url          *url.URL
	header       http.Header
	client       *http.Client
	timeout      time.Duration
	asJSON, gzip bool
	isDefault    bool // nothing gave the url
}

// An environment reads OTEL_EXPORTER_OTLP_* for one signal.
type environment string

// get returns a setting and the variable that holds it, the signal's own first.
func (e environment) get(setting string) (value, name string) {
	const prefix = "OTEL_EXPORTER_OTLP_"
	for _, name = range []string{prefix + strings.ToUpper(string(e)) + "_" + setting, prefix + setting} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return value, name
}

// No error here quotes a value, since settings hold credentials.
func newDestination(o *OTLPOptions, r route) (d destination, err error) {
	env := [...]environment{"traces", "logs", "metrics"}[r]
	if d.url, err = env.endpoint(o.Endpoint); err != nil {
		return d, err
	}
	fromEnv, _ := env.get("ENDPOINT")
	d.isDefault = o.Endpoint+fromEnv == ""
	if d.header, err = env.headers(o.Headers); err != nil {
		return d, err
	}
	switch protocol, name := env.get("PROTOCOL"); {
	case strings.EqualFold(protocol, "http/json"):
		d.asJSON = true
	case protocol != "" && !strings.EqualFold(protocol, "http/protobuf") && o.Endpoint == "":
		return d, fmt.Errorf("%s: want http/protobuf or http/json; for gRPC give its exporter to Spans", name)
	}
	switch compression, name := env.get("COMPRESSION"); strings.ToLower(compression) {
	case "", "gzip":
		d.gzip = true
	case "none":
	default:
		return d, fmt.Errorf("%s: want gzip or none", name)
	}
	timeout, name := env.get("TIMEOUT")
	millis, err := strconv.ParseUint(cmp.Or(timeout, "10000"), 10, 31)
	if err != nil {
		return d, fmt.Errorf("%s: want a number of milliseconds", name)
	}
	d.timeout = time.Duration(millis) * time.Millisecond
	d.client, err = env.client(o.Client)
	return d, err
}

func (e environment) endpoint(given string) (*url.URL, error) {
	name, isBase := "Endpoint", true
	if given == "" {
		given, name = e.get("ENDPOINT")
		isBase = name == "OTEL_EXPORTER_OTLP_ENDPOINT"
	}
	u, err := url.Parse(cmp.Or(given, "http://localhost:4318"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s: want a URL that begins with http:// or https://", name)
	}
	if isBase {
		// Vendors' pages give the address with the path of traces as often as without.
		u.Path, u.RawPath = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/v1/traces")+"/v1/"+string(e), ""
	}
	return u, nil
}

func (e environment) headers(given map[string]string) (http.Header, error) {
	header := http.Header{"User-Agent": {"mcpd"}}
	list, name := e.get("HEADERS")
	for pair := range strings.SplitSeq(list, ",") {
		key, escaped, ok := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if ok && err == nil {
			header.Set(strings.TrimSpace(key), value)
		} else if strings.TrimSpace(pair) != "" {
			return nil, fmt.Errorf("%s: want key=value pairs, percent-encoded, with commas between", name)
		}
	}
	for key, value := range given {
		header.Set(key, value)
	}
	for key := range header {
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(header.Get(key)) {
			return nil, errors.New("a header has a character that HTTP does not allow, such as a line break")
		}
	}
	return header, nil
}

func (e environment) client(given *http.Client) (*http.Client, error) {
	client := *cmp.Or(given, new(http.Client))
	// A redirect would take the credentials elsewhere, or turn the POST into a GET.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if given != nil {
		return &client, nil
	}
	config := new(tls.Config)
	if path, name := e.get("CERTIFICATE"); path != "" {
		pem, err := os.ReadFile(path)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("the file holds no certificate")))
		}
	}
	if path, name := e.get("CLIENT_CERTIFICATE"); path != "" {
		key, _ := e.get("CLIENT_KEY")
		pair, err := tls.LoadX509KeyPair(path, key)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	// Not the default transport, which an application may have instrumented.
	client.Transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second,
	}
	return &client, nil
}
