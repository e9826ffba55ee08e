apiVersion: v1
kind: Secret
metadata:
    name: payments
stringData:
    token: ENC[AES256_GCM,data:a9NT1WWm4Q==,iv:yJEVjAMeyeECWLA2d8BBUaNbGemtJP/XJHxKsZQ2LiI=,tag:4bc9ijjrNQRg1ZzpXLSXww==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB4eGsrSHZzN0Q1Zkt1Qm5y
            TTZYTHMrSXQ0V2dCWVlWQXRlWENFR3dTcmxFCnE3ZE1iQjZyd282TUFja1lhczQ1
            QVo0MVRXRzN4ZFU3dGdRS3c2TlBPOUEKLS0tIGhENERUVUtndmhhUU1jRHpGMDBx
            elJ4aDFXQzBaUWFQQ0NyWncrSmt0aTQKS4U0BlCbsRhwgmOw/hgz5sCIKpI7DNeZ
            fSi3/xdPelLo0Hoa0gmOkRUksdFYJ08CWIz5Aq02rNrhxjLnRX1XcA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1xm06xhwlz96jzlurg2wtnu947wnkx0vyz4jze08qtsc7wk0wmf6szkxev9
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T04:09:57Z"
    mac: ENC[AES256_GCM,data:yr4nZtrEcnWtTw+Lx90QjLvCvZh+qL5WaJhxbvAjQPIcrG6mGdb/SgXL98bECM2mD4ZeNXbMy9ylGkFpmos2ey48quj6MuTe17KMEDu++6EPKOAv6WQ6QvFMObe16cP1OfNcKOV5uWpUhoAMYp+K6nuz4hBuOiE094SfoDuYcC4=,iv:y2aJFPlV+HcMOT+8zD6KjCOOX4vQr17y5W6ZEJDNTsM=,tag:M/ZQJaDZnGMqhcfdK90XZg==,type:str]
    version: 3.13.1
