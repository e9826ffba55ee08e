package lab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// GiteaServer is the real Gitea over HTTPS, with one user.
type GiteaServer struct {
	URL   string
	Certs *Certs
	// Username goes with Password or with either token. The tokens also work as bearer tokens, and Token can open and close pull requests.
	Username, Password   string
	Token, ReadOnlyToken string

	dir, config string
	client      *http.Client
}

const giteaConfig = `WORK_PATH = %[1]s
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = %[5]t
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]s
ROOT_URL = https://127.0.0.1:%[2]s/
CERT_FILE = %[3]s
KEY_FILE = %[4]s
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = %[1]s/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[repository]
ROOT = %[1]s/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea starts Gitea, which takes several seconds.
func Gitea(t T) *GiteaServer {
	t.Helper()
	address := FreeAddress(t)
	g := &GiteaServer{URL: "https://" + address, Certs: NewCerts(t), Username: "lab", Password: rand.Text(), dir: TempDir(t)}
	g.client = HTTPClient(t, g.Certs.CA, nil)
	g.config = writeFile(t, filepath.Join(g.dir, "app.ini"),
		fmt.Appendf(nil, giteaConfig, g.dir, portOf(address), g.Certs.Server.CertFile, g.Certs.Server.KeyFile, os.Geteuid() == 0), 0o600)
	Program(t, "git") // Gitea runs it
	Start(t, g.command(t, "web")).Await(t, func() error {
		return exchange(g.client, request{method: http.MethodGet, url: g.URL + "/api/v1/version"})
	})
	_, err := g.command(t, "admin", "user", "create", "--username", g.Username, "--password", g.Password,
		"--email", "lab@example.com", "--must-change-password=false").Output()
	must(t, err)
	g.Token, g.ReadOnlyToken = g.NewToken(t, "write:repository", "write:issue"), g.NewToken(t, "read:repository")
	return g
}

// command prepares the gitea program, with this server's configuration.
func (g *GiteaServer) command(t T, args ...string) Command {
	t.Helper()
	return Command{
		Path: Program(t, "gitea"), Args: append([]string{"--config", g.config, "--work-path", g.dir}, args...),
		Dir: g.dir, Env: []string{"HOME=" + g.dir, "GIT_CONFIG_NOSYSTEM=1"},
	}
}

// API sends JSON to a path under /api/v1 as the user, and returns the answer.
func (g *GiteaServer) API(t T, method, path, body string) json.RawMessage {
	t.Helper()
	var answer json.RawMessage
	must(t, g.try(method, path, body, &answer))
	return answer
}

func (g *GiteaServer) try(method, path, body string, result any) error {
	return exchange(g.client, request{method: method, url: g.withLogin(g.URL) + "/api/v1" + path, body: body, result: result})
}

func (g *GiteaServer) withLogin(url string) string {
	return strings.Replace(url, "://", "://"+g.Username+":"+g.Password+"@", 1)
}

// NewToken makes an access token with scopes such as write:repository.
func (g *GiteaServer) NewToken(t T, scopes ...string) string {
	t.Helper()
	var token struct{ SHA1 string }
	body := fmt.Sprintf(`{"name": %q, "scopes": ["%s"]}`, rand.Text(), strings.Join(scopes, `", "`))
	must(t, json.Unmarshal(g.API(t, http.MethodPost, "/users/"+g.Username+"/tokens", body), &token))
	return token.SHA1
}

// Repo makes an empty private repository. Its default branch is main.
func (g *GiteaServer) Repo(t T, name string) *Repo {
	t.Helper()
	g.API(t, http.MethodPost, "/user/repos", fmt.Sprintf(`{"name": %q, "private": true, "default_branch": "main"}`, name))
	path := "/" + g.Username + "/" + name + ".git"
	return &Repo{Dir: filepath.Join(g.dir, "repositories", strings.ToLower(path)), URL: g.URL + path}
}
